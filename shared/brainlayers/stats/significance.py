"""What the whole project calls significant: a p-value of at most `ALPHA`."""

ALPHA = 0.05
