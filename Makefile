PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint kafka kafka-stop chaos bench bench-wide bench-size bench-regret bench-evaluate

demo: $(VENV)/.engine
	$(BIN)/banditstream demo

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

kafka:
	$(PYTHON) deploy/kafka/broker.py start

kafka-stop:
	$(PYTHON) deploy/kafka/broker.py stop

chaos: $(VENV)/.dev
	$(BIN)/python -m tests.chaos.harness $(ARGS)

bench: $(VENV)/.dev .venv-quix/.ready
	$(BIN)/python -m benchmarks.throughput $(ARGS)

bench-wide: $(VENV)/.dev .venv-regret/.ready
	$(BIN)/python -m benchmarks.wide $(ARGS)

bench-size: $(VENV)/.dev
	$(BIN)/python -m benchmarks.size $(ARGS)

bench-regret: .venv-regret/.ready
	.venv-regret/bin/python -m benchmarks.regret $(ARGS)

bench-evaluate: $(VENV)/.dev .venv-obp/.ready
	$(BIN)/python -m benchmarks.evaluation $(ARGS)

$(VENV)/.engine: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) -e .
	touch $@

$(VENV)/.dev: $(VENV)/.engine
	$(PIP) -e '.[dev]'
	touch $@

.venv-quix/.ready: benchmarks/throughput/quix/requirements.txt
	$(PYTHON) -m venv .venv-quix
	.venv-quix/bin/python -m pip install --quiet -r $<
	touch $@

.venv-regret/.ready: benchmarks/regret/requirements.txt pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-regret
	.venv-regret/bin/python -m pip install --quiet -c constraints.txt -e . -r $<
	touch $@

# obp supports no Python newer than 3.10.
OBP_PYTHON ?= python3.9
.venv-obp/.ready: benchmarks/evaluation/requirements.txt
	$(OBP_PYTHON) -m venv .venv-obp
	.venv-obp/bin/python -m pip install --quiet -r $<
	touch $@
