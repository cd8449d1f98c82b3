PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: install demo test test-slow test-lowest test-all lint broker schemas pins

install: .venv/installed  ## Create .venv with the hedgerow command in it.

demo: install  ## Run the embedded service on a simulated stream.
	$(BIN)/hedgerow demo

test: .venv/installed-dev  ## Run all but the slow tests. PYTEST='-k paging' passes options on.
	$(BIN)/python -m pytest -m "not slow" $(PYTEST)

test-slow: .venv/installed-dev  ## Run only the slow tests.
	$(BIN)/python -m pytest -m slow $(PYTEST)

test-lowest: .venv/installed-dev  ## Run some tests on the lowest versions of the dependencies.
	bash .ci/lowest

test-all: test test-slow test-lowest  ## Run everything.

lint: .venv/installed-dev  ## Check style, types and the order of imports.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

broker: .venv/installed-dev  ## Run a local Apache Kafka in the foreground. It needs Java 17 and Maven.
	$(BIN)/python -m tests.support.broker

schemas: .venv/installed-dev  ## Write schemas/ anew from the event models.
	$(BIN)/python -m hedgerow.web.schemas

pins: .venv/installed-dev  ## Pin the development set anew.
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
