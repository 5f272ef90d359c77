# Each target sets up what it needs in .venv. All need Python 3.11+, and most need Java 17+ for Kafka.
PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes, each of which would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-full test-package bench lint schemas docs

demo: .venv/.product
	$(BIN)/stream-app demo --exit

test: .venv/.test
	$(BIN)/python -m pytest

# Also needs prometheus, promtool, chromium and node on the PATH: .ci/run installs them on Debian.
test-full: .venv/.test
	$(BIN)/python -m pytest tests_full

test-package:
	.ci/package wheel $(PYTHON)
	.ci/package git $(PYTHON)

# In a venv of its own, since the peers pin versions that the tests do not want.
bench: .venv-bench/.bench
	.venv-bench/bin/python -m benchmarks

lint: .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: .venv/.product
	$(BIN)/python -m stream_app.schemas schemas

docs: .venv/.product
	$(BIN)/python -m stream_app.cli.reference > docs/commands.md

$(BIN)/python .venv-bench/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "stream-app needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(@:/bin/python=)

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

.venv-bench/.bench: pyproject.toml | .venv-bench/bin/python
	.venv-bench/bin/python -m pip install --quiet --editable '.[bench]'
	@touch $@
