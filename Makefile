PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-manual test-slow lint docs benchmarks

demo: .venv/.product
	rm -rf demo
	$(BIN)/nroy demo demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow and not manual"

test-manual: .venv/.dev
	$(BIN)/pytest -q -n 2 -m manual tests/test_docs.py

test-slow: .venv/.dev
	$(BIN)/pytest -q -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/mkdocs build

benchmarks: .venv/.dev
	$(BIN)/pip install -q -e ".[peers]"
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.docs: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[docs]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev,lint]"
	touch $@
