PYTHON ?= python3
PORT ?= 9092
LOWEST ?= .venv-lowest
BIN := .venv/bin
RUNTIME_EXTRAS := fast,formats,postgres

.PHONY: install demo test test-quick test-lowest lint faults soak kafka generate benchmark constraints

install: .venv/installed

demo: .venv/installed
	$(BIN)/streamdrift demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest $(ARGS)

# There is a worker for each core, so the libraries' own threads would only compete with them.
# Many tests start a process, which would compile the package anew without cached bytecode.
test-quick: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
		$(BIN)/pytest -n auto --dist worksteal -m 'not needs_program and not slow' $(ARGS)

test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: .venv/installed-dev
	$(BIN)/python -m tests.faults.run $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

kafka:
	$(PYTHON) -m tests.servers.broker $(PORT)

generate: .venv/installed-dev
	$(BIN)/python -m grafana.generate
	$(BIN)/python -m docs.generate
	$(BIN)/streamdrift rules -c config/streamdrift.yaml > config/rules.yml

benchmark: .venv/installed
	$(BIN)/python -m benchmarks.ingest $(ARGS)

constraints: .venv/installed-dev
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate -o constraints.txt $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[fast,formats]'
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[fast,dev]'
	@touch $@ .venv/installed

# The development tools declare no lower bounds, so they come second, at whatever versions fit.
# The pandas that fits the lowest NumPy cannot use the time zones of python-dateutil 3 or later.
$(LOWEST)/installed: pyproject.toml | .venv/installed-dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install -q --python $(LOWEST) --resolution lowest-direct -e '.[$(RUNTIME_EXTRAS)]'
	$(BIN)/uv pip freeze -q --python $(LOWEST) --exclude-editable > $(LOWEST)/lowest.txt
	$(BIN)/uv pip install -q --python $(LOWEST) -c $(LOWEST)/lowest.txt -e '.[dev]' 'python-dateutil<3'
	@touch $@
