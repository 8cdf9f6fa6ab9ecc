PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint docs lowest constraints

# For example: make run ARGS="--port 9000"
run: $(VENV)/installed
	$(BIN)/peekproof serve $(ARGS)

# Compiled first, because tests start the command many times, perhaps with caching off.
test: $(VENV)/installed-dev
	$(BIN)/python -m compileall -q app migrations benchmarks
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist loadfile $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes the command reference from the commands.
docs: $(VENV)/installed-dev
	$(BIN)/python -m tests.cli.reference

# Installs the lowest release that pyproject.toml allows of each dependency, and tries them.
lowest: | $(BIN)/pip
	$(BIN)/python -m venv --clear $(VENV)/lowest
	sed -n '/^dependencies/,/^]/s/.*"\(.*\)>=\([^,]*\).*".*/\1==\2/p' pyproject.toml > $(VENV)/lowest/pins.txt
	$(VENV)/lowest/bin/pip install --quiet --requirement $(VENV)/lowest/pins.txt --editable . pytest
	$(VENV)/lowest/bin/peekproof --help > /dev/null
	$(VENV)/lowest/bin/pytest -q tests/cli/test_serve.py tests/cli/test_plan.py \
		tests/cli/test_replay.py tests/api/test_comparisons.py tests/released/test_released.py

# Needs uv. To move to the newest releases: make constraints ARGS=--upgrade
constraints:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Peekproof needs Python 3.11 or later: name one, as in make run PYTHON=python3.13")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/installed
