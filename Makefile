PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
FREE_THREADED := .tools/python-3.14t
OLDEST_TRANSFORMERS := 5.17
OLDEST := .tools/transformers-$(OLDEST_TRANSFORMERS)
ON_OLDEST := tests/built_ins/test_results.py tests/ranks/test_same_results.py \
	tests/layers/test_with_torch.py
NVITOP := .tools/nvitop
# Left to its defaults, Ray probes addresses outside the machine. In here there is only loopback.
SEALED := tests/cluster/sealed-ray

# Without cached bytecode every start compiles gpuwatch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-oldest test-cluster test-gpu check format
.PHONY: bench bench-cluster screenshots free-threaded-python clean

run: $(VENV)/installed
	@$(BIN)/gpuwatch $(ARGS)

# Most tests wait on sleeping workers, so more of them run at once than there are cores.
test: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses 3 -m "not gpu and not slow and not cluster" $(ARGS)

test-slow: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 -m "slow and not gpu" $(ARGS)

# The workloads' checks again, on the oldest transformers that pyproject.toml allows.
# Its huggingface_hub lacks the pytest plug-in that the installed one registers.
test-oldest: $(VENV)/installed-dev $(OLDEST)/installed
	PYTHONPATH="$(CURDIR)/$(OLDEST)" EXPECTED_TRANSFORMERS=$(OLDEST_TRANSFORMERS) \
		$(BIN)/python -m pytest -p no:huggingface_hub -k "not four_ranks and not real_compiler" $(ON_OLDEST) $(ARGS)

test-cluster: $(VENV)/installed-dev
	$(SEALED) $(BIN)/python -m pytest -m cluster tests/cluster $(ARGS)

test-gpu: $(VENV)/installed-dev
	$(BIN)/python -m pytest -m gpu tests/gpu $(ARGS)

check: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(VENV)/installed-dev $(NVITOP)/installed
	$(BIN)/python -m compileall -q app workloads
	$(BIN)/python -m tests.bench $(ARGS)

bench-cluster: $(VENV)/installed-dev
	$(SEALED) $(BIN)/python -m tests.bench cluster

screenshots: $(VENV)/installed-dev
	$(BIN)/python -m tests.screenshots $(ARGS)

# For the tests of --python. Needs micromamba.
free-threaded-python: $(FREE_THREADED)/bin/python

$(FREE_THREADED)/bin/python:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(FREE_THREADED)" \
		--override-channels --channel conda-forge "python-freethreading=3.14"

# transformers does not depend on torch, so the environment's own is used.
$(OLDEST)/installed: constraints.txt | $(BIN)/python
	rm -rf $(OLDEST) && mkdir -p $(OLDEST)
	grep -viE '^(transformers|huggingface.hub)==' constraints.txt > $(OLDEST)/constraints.txt
	$(BIN)/python -m pip install --quiet --no-compile --no-warn-conflicts --target $(OLDEST) \
		--constraint $(OLDEST)/constraints.txt "transformers==$(OLDEST_TRANSFORMERS).*"
	@touch $@

# The benchmarks' baseline. It is only ever run, in an environment of its own.
$(NVITOP)/installed: | $(BIN)/python
	$(BIN)/python -m venv $(NVITOP)
	$(NVITOP)/bin/python -m pip install --quiet "nvitop==1.7.2"
	@touch $@

clean:
	rm -rf $(VENV) .tools build dist .hypothesis .import_linter_cache .*_cache

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "gpuwatch needs Python 3.11 or later. Name one: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $(BIN)/python; exit 1; }

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	@touch $@ $(VENV)/installed
