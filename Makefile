# The first of these that exists; Hydra 1.3 does not run on Python 3.14.
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
INSTALLED := .venv/.installed-to-run
DEV_INSTALLED := .venv/.installed
PYTEST := $(BIN)/python -m pytest -n 2 --dist worksteal

.PHONY: run install check test lint bench tables gpu-check

run: $(INSTALLED)
	$(BIN)/python -m vitlab +experiment=proxy_tiny $(ARGS)

install: $(DEV_INSTALLED)

check: lint
	$(PYTEST) -m "not slow" $(ARGS)

test: $(DEV_INSTALLED)
	$(PYTEST) $(ARGS)

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m experiments.bench $(ARGS)

tables: $(INSTALLED)
	$(BIN)/python -m experiments.paper_tables $(ARGS)

gpu-check: $(INSTALLED)
	$(BIN)/python -m experiments.gpu_check $(ARGS)

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "vitlab needs Python 3.11, 3.12 or 3.13; name one with PYTHON=" >&2; exit 1; }
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install -e .
	touch $@

$(DEV_INSTALLED): pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@ $(INSTALLED)
