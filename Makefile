PYTHON ?= python3
BIN := .venv/bin
IS_RECENT := $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))'
TOO_OLD := Wardlight needs Python 3.14 or later. Install it, and add PYTHON=python3.14 to this command
INSTALL := $(BIN)/uv pip install --compile-bytecode --constraints constraints.txt

.PHONY: train test lint install peers constraints

train: install
	$(BIN)/python train.py $(ARGS)

test: install
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

peers: .venv-peers/installed

# TORCH=cpu leaves out CUDA. uv also takes `auto`, and a CUDA version such as `cu130`.
.venv/installed: pyproject.toml constraints.txt
	$(if $(shell test -x $(BIN)/uv || $(IS_RECENT) || echo old),$(error $(TOO_OLD)))
	@test -x $(BIN)/uv || { $(PYTHON) -m venv --clear .venv && $(BIN)/pip install --quiet uv; }
	$(INSTALL) --python .venv $(TORCH:%=--torch-backend %) --editable '.[dev]'
	@touch $@

# Pins the latest release of every library, for each Python version and platform.
constraints: install
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --upgrade --quiet --no-annotate \
		--custom-compile-command 'make constraints' --output-file constraints.txt

# The benchmarks' peers, some of them copyleft, get an environment of their own that borrows the
# project's libraries. Those in the second list pin older ones, though they run on these.
.venv-peers/installed: .venv/installed
	$(BIN)/python -m venv --clear .venv-peers
	echo $(CURDIR)/.venv/lib/python*/site-packages > $$(echo .venv-peers/lib/python*/site-packages)/project.pth
	.venv-peers/bin/pip install --constraint constraints.txt \
		pm4py mlxtend woodelf-explainer polars more-itertools orjson einops seaborn plotly altair
	.venv-peers/bin/pip install --no-deps --ignore-requires-python \
		pyhealth==2.1.0 'litdata<0.2.68' timeshap==1.0.4 feedzai-altair-theme time_interpret==0.3.0
	@touch $@
