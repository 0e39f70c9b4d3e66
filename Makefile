PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
BOARD := $(BIN)/bench leaderboard --source committed

define pages
$(BOARD) $(1) --out leaderboards/README.md
$(BOARD) $(1) --out leaderboards/index.html
$(BOARD) $(1) --out leaderboards/by-tau.md --view ranking --metric kendall_tau --metric f_score
endef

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
	$(call pages,--overwrite)

check-leaderboards: $(INSTALLED)
	$(call pages,--check)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e '.[dev]'
	touch $@
