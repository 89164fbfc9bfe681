"""What the whole project calls significant: a p-value of at most `ALPHA`."""

ALPHA = 0.05
# For a conclusion about other people. With fewer, not even the most extreme of the 2ⁿ patterns of their signs
# is significant.
MIN_SUBJECTS = 5
