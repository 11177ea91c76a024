PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Two tests at a time, since most keep one core busy or none. More threads would only wait for each other.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

.PHONY: demo install test test-slow lint reference docs speed gpu-check

demo: $(INSTALLED)
	$(BIN)/sdgbench demo

install: $(INSTALLED)

test: $(INSTALLED)
	$(PYTEST) -m "not slow"

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

reference: $(INSTALLED)
	$(BIN)/python -m tests.reference.pages
	$(BIN)/python -m tests.reference.results

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

speed: $(INSTALLED)
	$(BIN)/python -m tests.speed.compare $(CASES)

# Installs nothing, since the machine may be offline.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m tests.gpu.check $(PARTS) $(if $(DEVICE),--device $(DEVICE))

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[augmentations,corruptions,hdf5,postgres,dev]"
	touch $@
