PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the tests run against. The package itself takes any recent one.
TORCH ?= torch==2.13.0
SHARED ?= ../shared/data
DATA ?= $(SHARED)/h200-trials

.PHONY: demo test lint bench bench-demo bench-evidence bench-hybrid bench-overnight check-install

demo: $(VENV)/.local
	$(BIN)/hybridsearch demo

test: lint
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.search validate --data $(DATA)
	$(BIN)/python -m benchmarks.search paper --data $(DATA)
	$(BIN)/python -m benchmarks.search compare --final --data $(DATA) --plot docs/convergence.png
	$(BIN)/python -m benchmarks.overhead

bench-demo: $(VENV)/.local
	$(BIN)/python -m benchmarks.demo

bench-evidence: $(VENV)/.dev
	$(BIN)/python -m benchmarks.evidence

bench-hybrid: $(VENV)/.dev
	$(BIN)/python -m benchmarks.hybrid compare --final --data $(SHARED)
	$(BIN)/python -m benchmarks.hybrid local --tasks reviews tabular compressor --data $(SHARED)

bench-overnight: $(VENV)/.dev
	$(BIN)/python -m benchmarks.overnight

# Installs the last commit into an empty environment, with its declared dependencies alone.
check-install:
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && cd "$$folder" && \
	$(PYTHON) -m venv env && env/bin/pip install -q "git+file://$(CURDIR)" && \
	env/bin/hybridsearch demo --llm none --n-trials 10

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.local: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q "$(TORCH)" -e ".[local]"
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q "$(TORCH)" -e ".[local,cluster,bench,dev]"
	touch $@ $(VENV)/.local
