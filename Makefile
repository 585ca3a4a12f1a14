PYTHON ?= python3
BIN := .venv/bin

.PHONY: train test lint install peers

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

# torch goes first, so that no other package can pull in a different build of it.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The benchmarks' peers, some of them copyleft, get an environment of their own that borrows the
# project's libraries. Those in the second list pin older ones, though they run on these.
.venv-peers/installed: .venv/installed
	$(BIN)/python -m venv .venv-peers
	echo $(CURDIR)/.venv/lib/python*/site-packages > $$(echo .venv-peers/lib/python*/site-packages)/project.pth
	.venv-peers/bin/pip install --quiet --constraint constraints.txt \
		pm4py mlxtend woodelf-explainer polars more-itertools orjson einops seaborn plotly altair
	.venv-peers/bin/pip install --quiet --no-deps --ignore-requires-python \
		pyhealth==2.1.0 'litdata<0.2.68' timeshap==1.0.4 feedzai-altair-theme time_interpret==0.3.0
	touch $@
