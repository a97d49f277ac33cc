PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Pinned for development only. Set TORCH to choose another release or build.
TORCH ?= torch==2.13.0

.PHONY: demo test lint

demo: $(VENV)/.local
	$(BIN)/rubricate score examples/examples.jsonl --reward additive
	$(BIN)/rubricate score examples/examples.jsonl --reward guarded

test: $(VENV)/.dev
	$(BIN)/pytest -q

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.local: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[local]"
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[local,train,ray,dev]"
	touch $@ $(VENV)/.local
