include pipeline.mk

.PHONY: quick test verify lint generated bench calibrate

environment: .venv/installed

.venv/installed: pyproject.toml requirements.txt requirements-dev.txt
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -r requirements.txt -r requirements-dev.txt --editable .
	touch $@

quick: environment  ## The real examples and ResNet-18 alone
	@$(BRAINLAYERS) try presets/quick.txt --no-diff

test: environment
	.venv/bin/pytest

verify: all  ## Check the pipeline's results against planted truth and published values
	.venv/bin/pytest -m pipeline

lint: environment
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

generated: environment  ## Rewrite the library deps in dvc.yaml and the parameter reference
	.venv/bin/python -m tools.stage_deps
	.venv/bin/python -m tools.parameter_reference

bench: environment  ## Speed beside the peers
	.venv/bin/python -m benchmarks

calibrate: environment  ## False positives, coverage and power of every default test
	.venv/bin/python -m benchmarks.calibration
