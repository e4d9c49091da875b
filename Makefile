PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SHARED ?= ../shared/data
DATA ?= $(SHARED)/h200-trials

.PHONY: demo test lint browser notebooks check-install bench bench-demo bench-evidence bench-hybrid \
	bench-features bench-overnight bench-reading bench-train bench-train-smoke

demo: $(VENV)/.local
	$(BIN)/hybridsearch demo

test: lint browser
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal
	$(MAKE) notebooks SMALL=1

# The report's page is tested in Chromium. Only root gets it installed; for others those tests skip.
browser:
	@command -v chromium >/dev/null || [ "$$(id -u)" != 0 ] || ! command -v apt-get >/dev/null || \
	{ apt-get update -qq && apt-get install -qq -y --no-install-recommends chromium fonts-liberation; }

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.search validate --data $(DATA)
	$(BIN)/python -m benchmarks.search paper --data $(DATA)
	$(BIN)/python -m benchmarks.search compare --final --data $(DATA) --plot docs/convergence.png
	$(BIN)/python -m benchmarks.search parallel --data $(DATA)
	$(BIN)/python -m benchmarks.search plateau --final
	$(BIN)/python -m benchmarks.overhead

# In a copy, so that each run starts new studies. SMALL=1 means few trials and no LLM.
notebooks: $(VENV)/.dev
	rm -rf .notebooks && mkdir .notebooks && cp notebooks/*.ipynb .notebooks
	SMALL=$(SMALL) DATA=$(abspath $(DATA)) $(BIN)/jupyter-execute --inplace .notebooks/*.ipynb

bench-reading: $(VENV)/.dev
	$(BIN)/python -m benchmarks.reading

bench-demo: $(VENV)/.local
	$(BIN)/python -m benchmarks.demo

bench-evidence: $(VENV)/.dev
	$(BIN)/python -m benchmarks.evidence

bench-hybrid: $(VENV)/.dev
	$(BIN)/python -m benchmarks.hybrid compare --final --data $(SHARED)
	$(BIN)/python -m benchmarks.hybrid local --tasks reviews tabular compressor --data $(SHARED)

bench-features: $(VENV)/.dev
	$(BIN)/python -m benchmarks.features --data $(SHARED)/review-snippets

bench-overnight: $(VENV)/.dev
	$(BIN)/python -m benchmarks.overnight

# Needs an H100 and the network, and takes a day.
bench-train: $(VENV)/.dev
	$(BIN)/python -m benchmarks.autoresearch run runs/train
	$(BIN)/python -m benchmarks.autoresearch plot runs/train --published $(DATA)

bench-train-smoke: $(VENV)/.dev
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
	$(BIN)/python -m benchmarks.autoresearch run "$$folder" --preset cpu --text python --trials 10 && \
	$(BIN)/python -m benchmarks.autoresearch plot "$$folder" --out runs/train-smoke.png

# Installs the last commit into an empty environment, with its declared dependencies alone.
check-install:
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && cd "$$folder" && \
	$(PYTHON) -m venv env && env/bin/pip install -q "git+file://$(CURDIR)" && \
	env/bin/hybridsearch demo --llm none --n-trials 10

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.local: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[local]"
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[local,cluster,typesafe,bench,dev]"
	touch $@ $(VENV)/.local
