# Each target installs what it needs into $(VENV), at the versions in requirements.lock.
PYTHON ?= python3
VENV ?= .venv
PYTEST_ARGS ?= -n auto
EFFORT ?= 20
TAU ?= $(wildcard ../shared/data/tau-airline)

BIN := $(VENV)/bin
WEB_TOOLS := $(VENV)/web
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-core bench faults lint lint-web format wheel lock clean bytecode

demo: $(VENV)/.has-demo bytecode
	$(BIN)/unspool demo

test: $(VENV)/.has-test $(VENV)/.has-test-sdks bytecode
	$(BIN)/python -m pytest $(PYTEST_ARGS)

# Everything that needs no provider's SDK and no agent framework.
test-core: $(VENV)/.has-test bytecode
	$(BIN)/python -m pytest $(PYTEST_ARGS)

# On real conversations too, where TAU names tau-bench's airline data.
bench: $(VENV)/.has-bench bytecode
	$(BIN)/python benchmarks/run.py $(if $(TAU),--tau $(TAU)) $(BENCH_ARGS)

# What `make test` does briefly, at length.
faults: $(VENV)/.has-test $(VENV)/.has-test-sdks bytecode
	UNSPOOL_TEST_EFFORT=$(EFFORT) $(BIN)/python -m pytest $(PYTEST_ARGS) -rP -o faulthandler_timeout=0 tests/faults
	$(BIN)/python benchmarks/endurance.py
	$(BIN)/python benchmarks/faults.py

# The demo's agent is checked against the real SDK's types.
lint: $(VENV)/.has-lint $(VENV)/.has-demo
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The page's scripts and styles. Node.js is needed for this alone: the page has no build step.
lint-web: $(WEB_TOOLS)/.has-tools
	$(WEB_TOOLS)/node_modules/.bin/biome check --error-on-warnings $(BIOME_ARGS)
	$(WEB_TOOLS)/node_modules/.bin/tsc --project tsconfig.json

$(WEB_TOOLS)/.has-tools: Makefile
	npm install --silent --prefix $(WEB_TOOLS) --no-package-lock --no-save --ignore-scripts --no-audit --no-fund \
		@biomejs/biome@2.6.11 typescript@7.1.2
	@touch $@

format: $(VENV)/.has-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

wheel: $(VENV)/.has-lint
	rm -rf dist
	$(BIN)/python -m build

# Keeps the pins that still fit; `make lock LOCK_ARGS=--upgrade` moves them all.
lock: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --output-file requirements.lock $(LOCK_ARGS)

clean:
	rm -rf $(VENV) dist .hypothesis .mypy_cache .pytest_cache .ruff_cache

# pip compiles what it installs, but not an editable project. Where PYTHONDONTWRITEBYTECODE is set,
# every recorded process would otherwise compile Unspool anew.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q src

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Unspool needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/python
	$(INSTALL) uv

# uv takes a fraction of pip's time, but does not read pip's settings.
$(VENV)/.has-%: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint requirements.lock \
		--editable '.[$*]' || $(INSTALL) --constraint requirements.lock --editable '.[$*]'
	@touch $@
