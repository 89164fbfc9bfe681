include pipeline.mk

.PHONY: quick test test-dask test-tutorials verify lint generated figures bench bench-scale bench-large calibrate

environment: .venv/installed

.venv/installed: pyproject.toml requirements.txt requirements-dev.txt
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -r requirements.txt -r requirements-dev.txt --editable .
	touch $@

quick: environment  ## The real examples and ResNet-18 alone
	@$(BRAINLAYERS) try presets/quick.txt --no-diff

test: environment
	.venv/bin/pytest

# Dask stays out of .venv's own packages: xarray imports it on sight, which slows every stage.
test-dask: environment
	.venv/bin/pip install --quiet --no-deps --upgrade --target .venv/dask -r requirements-dask.txt
	PYTHONPATH=$(CURDIR)/.venv/dask .venv/bin/pytest tests/core/test_parallel.py tests/encoding/test_given.py

verify: all  ## Check the pipeline's results against planted truth and published values
	.venv/bin/pytest -m pipeline

test-tutorials: environment  ## Install from a wheel and from git, and follow the manual
	.venv/bin/pytest -m tutorial

lint: environment
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports
	.venv/bin/mypy

generated: environment  ## Rewrite the parameter reference
	.venv/bin/python -m tools.parameter_reference > docs/parameters.md

figures: all  ## Export the manual's figures from the report
	.venv/bin/python -m tools.doc_figures

bench: all  ## Speed beside the peers
	.venv/bin/python -m benchmarks

bench-scale: environment  ## Ten times the papers' sizes, and a paper-sized subject of each kind
	.venv/bin/python -m benchmarks.scaling
	.venv/bin/python -m benchmarks.rsa_subjects
	.venv/bin/python -m benchmarks.subject_fmri
	.venv/bin/python -m benchmarks.subject_meg

bench-large: environment  ## Studies of the size of NSD and THINGS, through `dvc repro`
	.venv/bin/python -m benchmarks.large

calibrate: environment  ## False positives, coverage and power of every default test
	.venv/bin/python -m benchmarks.calibration
