# Each target makes its own virtual environment first. Pass settings like this: make run ARGS="task=keywords"
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The version that the figures in docs/ were measured with. pip takes its CUDA build where there is one.
TORCH ?= torch==2.13.0

.PHONY: run test lint tables benchmark install

run: $(VENV)/installed
	$(BIN)/dabexp $(ARGS)

# Tiny models gain nothing from threads, so two processes take a core each. The quick loop: ARGS='-m "not slow"'
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The published page, tables, plots and verdict from runs.zip, and those of your own runs. With ARGS, only that report.
tables: $(VENV)/installed
	$(if $(ARGS),,$(BIN)/dabexp report results_dir=results/published)
	$(if $(ARGS),,$(BIN)/python scripts/publish.py verdict)
	$(if $(ARGS)$(wildcard results/runs),$(BIN)/dabexp report $(ARGS))

benchmark: $(VENV)/installed
	$(BIN)/python scripts/benchmark.py $(ARGS)

install: $(VENV)/installed

# Hydra's sweeper needs an old Optuna, so the two go to a folder that only its own test sees.
$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(VENV)/sweeper "hydra-optuna-sweeper<1.4" "optuna<3" cmaes
	touch $@
