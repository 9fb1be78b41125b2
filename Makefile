PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test lint install reference lock

demo: $(READY)
	$(BIN)/geoengine demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo --no-cache
	$(BIN)/mypy

install: $(READY)

reference: $(READY)
	$(BIN)/python docs/write_reference.py

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# Pin the newest versions that pyproject.toml allows, keeping torch where it is.
lock:
	$(PYTHON) -m venv --clear .venv-lock
	.venv-lock/bin/pip install --quiet $$(grep '^torch==' requirements.lock) '.[dev]'
	.venv-lock/bin/pip freeze --exclude geoengine-routing \
		| grep -Ev '^(nvidia|cuda|triton)' | sed 's/+cpu$$//' > requirements.lock
	rm -r .venv-lock
