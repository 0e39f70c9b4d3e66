PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
BOARD := $(BIN)/bench leaderboard --source committed

.PHONY: demo test lint leaderboards check-leaderboards install

demo: $(INSTALLED)
	$(BIN)/bench run --method sumgda --dataset demo

test: $(INSTALLED)
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

leaderboards: $(INSTALLED)
	$(BOARD) --overwrite --out leaderboards/README.md
	$(BOARD) --overwrite --out leaderboards/index.html

check-leaderboards: $(INSTALLED)
	$(BOARD) --out leaderboards/README.md --check
	$(BOARD) --out leaderboards/index.html --check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e '.[dev]'
	touch $@
