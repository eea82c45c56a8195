# Each target sets up what it needs in .venv. `make help` lists them.
# PYTHON only bootstraps uv. It is resolved outside this directory, where pyenv would otherwise
# refuse to start if it lacks the version in .python-version.
PYTHON ?= $(shell cd / && python3 -c 'import sys; print(sys.executable)')
VENV ?= .venv
OUT = results
BIN = $(VENV)/bin
GRIDSTAN = $(BIN)/gridstan
PYTHON_VERSION = $(shell cat .python-version)
BOOTSTRAP = $(VENV)-bootstrap
UV = $(BOOTSTRAP)/bin/python -m uv --quiet --system-certs
NOTEBOOKS = $(wildcard notebooks/*.ipynb)

# Only what is typed after `make` counts, and it is passed as typed: DATA=a.csv is --data='a.csv'.
quote_value = '$(subst ','\'',$(value $(1)))'
is_from_command_line = $(filter command,$(origin $(1)))
to_kebab_case = $(shell echo '$(1)' | tr A-Z_ a-z-)
format_option = $(if $(call is_from_command_line,$(1)),--$(call to_kebab_case,$(1))=$(call quote_value,$(1)))
format_flag = $(if $(call is_from_command_line,$(1)),$(if $(filter-out 0 no false off,$(call to_kebab_case,$($(1)))),--$(call to_kebab_case,$(1))))
FLAGS = POOL PLAIN LOWER_IS_BETTER EXACT_LABELS NO_TOTALS TRUST_QUOTES
# Every other name is forwarded too, so that the command rejects a misspelled one.
FORWARDED = $(sort $(foreach name,$(filter-out .% -% PYTHON VENV MODEL $(FLAGS),$(.VARIABLES)),$(if $(call is_from_command_line,$(name)),$(name))))
OPTIONS = $(strip $(foreach name,$(FORWARDED),$(call format_option,$(name))) $(foreach name,$(FLAGS),$(call format_flag,$(name))))

.PHONY: demo beta-binomial gamma-poisson normal-mean normal-normal plan fit test quick lint notebooks lab bench error-rates constraints clean help

demo: $(VENV)/.base ## Run the reference analysis into results/ (the default)
	@$(GRIDSTAN) demo $(call format_option,OUT) $(call format_option,ENGINE)

beta-binomial: ## SUCCESSES=9 TRIALS=10; or DATA=file.csv with column names, GROUPS=, BASELINE=, POOL=1
gamma-poisson: ## COUNTS=2,8 SHAPE=3 RATE=1; or with EXPOSURE=, GROUPS=, LOWER_IS_BETTER=1, PER=1000
normal-mean: ## DATA=file.csv OBSERVATIONS=column; or with GROUPS=, STRATA=, CLUSTERS=, BASELINE=
normal-normal: ## OBSERVATIONS=7.1,8.9 SIGMA=1.3 PRIOR_MEAN=10 PRIOR_SD=1.2
plan: ## BASELINE=0.1 LIFT=0.05: the size of each arm of a test; or with SD=, POWER=
beta-binomial gamma-poisson normal-mean normal-normal plan: $(VENV)/.base
	@$(GRIDSTAN) $@ $(OPTIONS)

fit: $(VENV)/.base ## MODEL=model.stan DATA=data.json: fit your own Stan program
	$(if $(MODEL),,$(error MODEL is missing; try: make fit MODEL=model.stan DATA=data.json))
	@$(GRIDSTAN) stan $(call quote_value,MODEL) $(OPTIONS)

test: $(VENV)/.dev ## Run the tests, with real Stan
	@$(BYTECODE)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2

quick: $(VENV)/.dev ## Run the quick tests that need neither Stan nor the network
	$(BIN)/pytest -q -n 2 -m "not stan and not slow"

lint: $(VENV)/.dev ## Run ruff and strict mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(VENV)/.dev ## Execute the notebooks in place
	IPYKERNEL_CELL_NAME=cell $(BIN)/jupyter execute --inplace $(NOTEBOOKS)

lab: $(VENV)/.lab ## Open the notebooks in JupyterLab
	$(BIN)/jupyter lab notebooks

bench: $(VENV)/.dev ## Time gridstan beside its peers; ROWS="fit compile" picks some
	@$(BYTECODE)
	$(BIN)/python tests/benchmarks/bench.py $(ROWS)

error-rates: $(VENV)/.dev ## Simulate each check's false alarms and misses; ROWS=Overdispersion picks some
	PYTHONPATH=tests OPENBLAS_NUM_THREADS=1 $(BIN)/python -m error_rates $(ROWS)

constraints: | $(BOOTSTRAP)/bin/uv ## Pin the latest release of each library in constraints.txt
	$(UV) pip compile --upgrade --universal --python-version $(PYTHON_VERSION) --all-extras \
		--group bootstrap --no-header --no-annotate pyproject.toml --output-file constraints.txt

clean: ## Delete .venv and the results that gridstan wrote (Stan stays: see `gridstan setup`)
	@[ ! -x $(GRIDSTAN) ] || $(BIN)/python -c \
		'import sys, pathlib; from gridstan.cli.output_directory import remove_results; remove_results(pathlib.Path(sys.argv[1]))' \
		$(call quote_value,OUT)
	rm -rf .venv .venv-* build dist .pytest_cache .mypy_cache .ruff_cache .hypothesis

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' Makefile

# uv installs in seconds, and compiles bytecode so that the first run is as fast as the rest.
INSTALL = $(UV) pip install --compile-bytecode --python $(BIN)/python \
	--constraints constraints.txt --build-constraints constraints.txt
# uv leaves out an editable package, which each process compiles again under PYTHONDONTWRITEBYTECODE.
BYTECODE = $(BIN)/python -m compileall -q src
CREATE_VENV = $(UV) venv --clear --no-python-downloads $(VENV)

$(BOOTSTRAP)/bin/uv:
	@echo "Setting up Python packages in $(VENV), once."
	@"$(PYTHON)" -m venv $(BOOTSTRAP)
	@$(BOOTSTRAP)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv

# uv searches for the interpreter. If there is none, conda-forge's goes into $(BOOTSTRAP).
$(VENV)/.python: .python-version | $(BOOTSTRAP)/bin/uv
	@if $(UV) python find $(PYTHON_VERSION) >/dev/null 2>&1; then $(CREATE_VENV); else \
		echo "Installing Python $(PYTHON_VERSION) from conda-forge into $(BOOTSTRAP), once." && \
		$(UV) pip install --python $(BOOTSTRAP)/bin/python -c constraints.txt py-rattler && \
		$(BOOTSTRAP)/bin/python -P src/gridstan/stan/conda_install.py \
			$(BOOTSTRAP)/python python=$(PYTHON_VERSION) && \
		$(CREATE_VENV) --python $(BOOTSTRAP)/python/bin/python; fi
	@touch $@

$(VENV)/.base: pyproject.toml constraints.txt $(VENV)/.python
	@$(INSTALL) -e '.[stanli]' pip
	@$(BYTECODE)
	@touch $@

$(VENV)/.dev $(VENV)/.lab: $(VENV)/.%: $(VENV)/.base
	@$(INSTALL) -r pyproject.toml --extra $*
	@touch $@
