PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# verl pins its own transformers, so it has its own environment.
VERL_VENV ?= .venv-verl
# Pinned for development only. Set TORCH to choose another release or build.
TORCH ?= torch==2.13.0

.PHONY: demo test test-verl lint

demo: $(VENV)/.local
	$(BIN)/rubricate score examples/examples.jsonl --reward additive
	$(BIN)/rubricate score examples/examples.jsonl --reward guarded

test: $(VENV)/.dev
	$(BIN)/pytest -q

test-verl: $(VERL_VENV)/.dev
	$(VERL_VENV)/bin/python -c "import verl"  # The tests would skip without it.
	$(VERL_VENV)/bin/pytest -q tests/trainers/verl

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

$(VERL_VENV)/.dev: pyproject.toml
	$(PYTHON) -m venv $(VERL_VENV)
	$(VERL_VENV)/bin/pip install --quiet "$(TORCH)"
	$(VERL_VENV)/bin/pip install --quiet "$(TORCH)" verl==0.9.1 TransferQueue cachetools fastapi uvicorn --editable ".[dev]"
	touch $@
