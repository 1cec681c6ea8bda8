PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
LAB := $(BIN)/python -m lab run
# Lab tests mostly wait, so more workers than cores is the quicker way.
WORKERS ?= 4

.PHONY: bench generate test unit demo lint programs lock

test: programs  ## Everything, against real etcd, Kubernetes and Prometheus
	$(BIN)/python -m lab test -n $(WORKERS) --dist loadfile $(ARGS)

unit: .venv/.installed  ## The tests that need no lab
	$(BIN)/pytest tests/unit $(ARGS)

demo: programs  ## Break a real control plane and watch
	$(BIN)/python -m lab demo $(ARGS)

bench: programs  ## Over an hour; rewrites the figures in docs/benchmarks.md
	$(LAB) $(BIN)/python -m benchmarks $(ARGS)

generate: programs  ## Dashboards, manifests and the reference in the manual
	$(BIN)/python -m tools.generate

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

programs: .venv/.installed
	$(BIN)/python -m lab fetch

lock: .venv/.installed  ## Pin the dependencies again
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
		--extra dev -o requirements-dev.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
		-c requirements-dev.txt -o requirements.txt

.venv/.installed: pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements-dev.txt -e .
	touch $@
