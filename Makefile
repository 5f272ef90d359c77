# Each target sets up what it needs in .venv. All need Python 3.11+, and most need Java 17+ for Kafka.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-full lint schemas

demo: .venv/.product
	$(BIN)/stream-app demo --exit

test: .venv/.test
	$(BIN)/python -m pytest

# Also needs prometheus, promtool, chromium and node on the PATH: .ci/run installs them on Debian.
test-full: .venv/.test
	$(BIN)/python -m pytest tests_full

lint: .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: .venv/.product
	$(BIN)/python -m stream_app.schemas schemas

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "stream-app needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
