PYTHON ?= python3
BIN := .venv/bin
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

.PHONY: run test test-slow test-vm mutants lint manual pictures lock bench bench-network chaos soak

run: .venv/run.stamp
	@$(BIN)/gatehouse gateway run --chat

test: .venv/dev.stamp
	$(BIN)/pytest -q -n 4 --dist worksteal -m "not slow"

test-slow: .venv/dev.stamp
	$(BIN)/pytest -q -n 2 -m slow

# mutmut signals workers' ids long after they have ended, so it gets a PID namespace of its own.
mutants: .venv/dev.stamp
	unshare --map-current-user --pid --fork --kill-child $(BIN)/python tests/mutants.py

# docs/testing-in-a-vm.md. KEEP=1 leaves the guest running for the next run.
test-vm: .venv/dev.stamp
	GATEHOUSE_VM_KEEP=$(KEEP) $(BIN)/pytest -v tests/vm $(ARGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev.stamp
	$(BIN)/python -m bench.speed
	$(BIN)/python -m bench.command
	$(BIN)/python -m bench.cache
	$(BIN)/python -m bench.search
	$(BIN)/python -m bench.stalls
	$(BIN)/python -m bench.load age cards flood

# Needs root, npm, and for sandbox-runtime socat and ripgrep.
bench-network: .venv/dev.stamp
	npm install --silent --ignore-scripts --prefix .tools/srt @anthropic-ai/sandbox-runtime@0.0.78
	$(BIN)/python -m bench.network --srt .tools/srt

soak: .venv/dev.stamp
	$(BIN)/python -m bench.load soak

chaos: .venv/dev.stamp
	$(BIN)/python -m bench.chaos $(ARGS)

pictures: .venv/dev.stamp
	$(BIN)/python -m tests.pictures

manual: .venv/dev.stamp
	$(BIN)/python -m core.config.manual
	$(BIN)/python -m gatehouse.manual
	$(BIN)/python -m tests.test_security_page

# Needs uv. Existing pins stay unless pyproject.toml rules them out.
lock:
	$(COMPILE) pyproject.toml --all-extras --group dev -o requirements/dev.txt
	$(COMPILE) pyproject.toml -c requirements/dev.txt -o requirements/run.txt

.venv/%.stamp: requirements/%.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gatehouse needs Python 3.11 or newer: try make PYTHON=python3.12")'
	@echo "Installing the pinned packages into .venv ..." >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv </dev/null
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps -r $< </dev/null >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps -e . </dev/null >&2
	@touch $@
