PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable
# Stamps: the library alone, and the library with every extra and tool.
CORE := .venv/.core
READY := .venv/.ready

.PHONY: install demo test check wheel docs bench lock

install: $(READY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(CORE): pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

$(READY): pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) ".[all,dev]"
	touch $(CORE) $@

demo: $(CORE)
	$(BIN)/soslasso demo --out demo-output

test: $(READY)
	$(BIN)/pytest -q -n auto

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel:
	PYTHON="$(PYTHON)" .ci/wheel

docs: $(READY)
	$(BIN)/mkdocs build --strict

bench: $(READY)
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.peers --sweep

# Needs uv on the PATH.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock
