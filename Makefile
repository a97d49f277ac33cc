PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# verl pins its own transformers, so it has its own environment.
VERL_VENV ?= .venv-verl
# Pinned for development only. Set TORCH to choose another release or build.
TORCH ?= torch==2.13.0

.PHONY: demo test test-verl test-frameworks lint

demo: $(VENV)/.local
	$(BIN)/rubricate score examples/examples.jsonl --judge local --out build/demo.jsonl
	@$(BIN)/python examples/demo.py build/demo.jsonl $(BIN)/rubricate

test: $(VENV)/.dev
	$(BIN)/python -m compileall -q src  # Many tests start Python, which may not write bytecode.
	$(BIN)/pytest -q -n 2 --dist loadfile

test-verl: $(VERL_VENV)/.dev
	$(VERL_VENV)/bin/python -c "import verl"  # The tests would skip without it.
	$(VERL_VENV)/bin/pytest -q tests/trainers/verl

# Each framework pins its own dependencies, so each has its own environment.
test-frameworks: test-with-verifiers test-with-inspect_ai test-with-swift test-with-trl

# verifiers allows renderers 0.5, and cannot be imported with it.
PACKAGES_verifiers := verifiers==0.4.0 "renderers<0.5"
PACKAGES_inspect_ai := inspect-ai==0.3.299
# ms-swift imports msgspec for GRPO, and does not require it.
PACKAGES_swift := "$(TORCH)" ms-swift==4.6.0 msgspec
PACKAGES_trl := "$(TORCH)" trl==1.14.2 peft

test-with-%: .venv-%/.framework
	.venv-$*/bin/python -c "import $*"  # The tests would skip without it.
	.venv-$*/bin/pytest -q $(if $(filter trl,$*),tests/trainers/trl,tests/frameworks/test_$*.py)

.PRECIOUS: .venv-%/.framework
.venv-%/.framework: pyproject.toml Makefile
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(PACKAGES_$*) pytest pytest-timeout hypothesis --editable .
	touch $@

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
