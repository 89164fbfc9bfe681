# Add your own targets here. pipeline.mk has all, check, paper and try.
include pipeline.mk

environment: .venv/bin/dvc

# `brainlayers init` links .venv to the environment that it ran in. A fresh clone makes its own.
.venv/bin/dvc:
	test ! -L .venv || rm .venv
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -r requirements.txt
