VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint soak experiments bench

run: $(VENV)/.base
	$(BIN)/hplp query programs/diagnosis.pl "fails(9)" --given "fails(0)" --eps 0.01

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

soak: $(VENV)/.test
	$(BIN)/python tests/soundness/soak.py 20000 --jobs 2
	HPLP_SOAK=20000 $(BIN)/python -m pytest -q tests/soundness/test_likely.py tests/numerics

experiments: $(VENV)/.plot
	$(BIN)/python experiments/diagnosis.py

bench: $(VENV)/.peers
	$(BIN)/python experiments/bench.py

$(BIN)/python:
	python3 -m venv $(VENV)

# Each stamp file records that one extra is installed and up to date.
$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.plot $(VENV)/.peers: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e ".[$*]"
	touch $@
