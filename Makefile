PYTHON ?= python3
# One more than two cores, as a test often waits for a process or the server.
WORKERS ?= 3
BIN := .venv/bin
READY := .venv/.ready
PIPELINES := examples/*.yaml squadron_gen/pipelines/*.yaml

.PHONY: demo test lint generate pins

demo: $(READY)
	$(BIN)/squadron compile examples/repo-report.yaml
	$(BIN)/squadron run examples/repo-report.yaml

# Tests start many processes, which would each compile the source where bytecode is off.
test: $(READY)
	$(BIN)/python -m compileall -q squadron_gen tests/support
	$(BIN)/pytest -n $(WORKERS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/black --check --quiet --diff .
	$(BIN)/mypy --strict squadron_gen
	$(BIN)/mypy --strict generated
	$(BIN)/lint-imports
	$(BIN)/squadron compile --check --strict $(PIPELINES)

generate: $(READY)
	$(BIN)/squadron compile $(PIPELINES)

# Rewrites the pins with the newest versions that pyproject.toml allows.
pins:
	rm -rf build/pins
	$(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet --editable '.[dev]'
	build/pins/bin/pip freeze --all --exclude pip --exclude-editable > constraints.txt

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
