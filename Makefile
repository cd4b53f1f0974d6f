PYTHON ?= python3
BIN := .venv/bin
# pip compiles nothing, so Python must keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint gpu release

demo: .venv/base
	$(BIN)/coronary-mgm demo --out demo

test: .venv/dev
	bash .ci/system-packages
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal

gpu: .venv/dev
	$(BIN)/python -m Testing.Benchmarks.gpu gpu.json

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

release:
	rm -rf dist/SlicerCoronaryMGM
	$(PYTHON) .ci/release.py dist/SlicerCoronaryMGM

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 --editable .
	touch $@

.venv/dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@ .venv/base
