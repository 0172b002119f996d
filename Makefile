# Each target sets up what it needs in .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run test lint dev docs

run: .venv/run.stamp
	@$(BIN)/coldloop run $(ARGS)

test: dev
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: dev
	$(BIN)/typer coldloop.cli.main utils docs --name coldloop --title Commands --output docs/commands.md
	sed -i "s/&#x27;/'/g" docs/commands.md

dev: .venv/dev.stamp

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Coldloop needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Coldloop into .venv, which takes a minute the first time."
	$(INSTALL) .
	@touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev,train,finetune,modbus,ray]'
	@touch $@ .venv/run.stamp
