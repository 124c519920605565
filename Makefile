PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
BOOK_ONLY := .venv/.installed-book
# Compiling every module doubles the install's time. Python compiles the few that get imported.
INSTALL := $(BIN)/python -m pip install --no-compile --constraint requirements.lock --editable
unexport PYTHONDONTWRITEBYTECODE

.PHONY: book test lint browser-test lock

book: $(BOOK_ONLY)  ## execute the notebooks and write _build/html
	$(BIN)/mtlbook build

test: $(INSTALLED)  ## in file order, so that the run ends on the quick doctests
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
	  --no-loadscope-reorder

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

HTML ?= _build/html
browser-test: $(INSTALLED)  ## read a built book in the Chromium on PATH
	MTLBOOK_HTML=$(HTML) $(BIN)/pytest --numprocesses 2 tests/browser

lock: $(INSTALLED)  ## pin what .venv holds now; torch picks its own CUDA packages, where it has any
	{ echo '# The tested versions, on Python 3.11. `make lock` writes this file.'; \
	  $(BIN)/pip list --format freeze | grep -Eiv '^(mtlbook|pip|wheel|triton)==|^(nvidia|cuda)-'; \
	} > requirements.lock

# As constraints, the pins bring in only what this platform needs.
$(BOOK_ONLY): pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

$(INSTALLED): pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ $(BOOK_ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv
