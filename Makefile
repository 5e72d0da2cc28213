PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
BENCH_BIN := .venv-bench/bin
BENCH_READY := .venv-bench/.ready
JUDGE_BIN := .venv-judge/bin
JUDGE_READY := .venv-judge/.ready

# Libraries are compiled at first use. With this set, each process that a test starts would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint schema reference release-revision release lock
.PHONY: bench-retrieval bench-speed bench-generated bench-turns bench-idle bench-cookbook bench-guards bench-faults
.PHONY: bench-erasure bench-import bench-upgrade bench-learning bench-citus fit-ranking

demo: $(READY)
	@$(BIN)/comind-pg demo

test: $(READY)
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Derives the unreleased revision from sql/, and verifies it.
schema: $(READY)
	$(BIN)/python -m scripts.schema

# Rewrites the reference pages.
reference: $(READY)
	$(BIN)/python -m scripts.reference

release-revision: $(READY)
	$(BIN)/python -m scripts.schema.release

# Freezes the surface and the manual's examples of the checked-out commit, under the version in pyproject.toml.
release: $(READY)
	$(BIN)/python -m scripts.releases

bench-retrieval: $(BENCH_READY)
	@test -n "$(DATA)" || { echo "Name the data: make bench-retrieval DATA=path/to/data.json" >&2; exit 2; }
	@$(BENCH_BIN)/python -m benchmarks.retrieval "$(DATA)" $(ARGS)

fit-ranking: $(READY)
	@test -n "$(DATA)" || { echo "Name the data: make fit-ranking DATA=path/to/data.json" >&2; exit 2; }
	@$(BIN)/python -m benchmarks.retrieval.fit "$(DATA)" $(ARGS)

bench-speed: $(BENCH_READY)
	@$(BENCH_BIN)/python -m benchmarks.speed $(if $(filter-out 0,$(FULL)),--full) $(ARGS)

bench-generated: $(READY)
	@$(BIN)/python -m benchmarks.generated $(ARGS)

bench-turns: $(READY)
	@$(BIN)/python -m benchmarks.turns

bench-idle: $(READY)
	@$(BIN)/python -m benchmarks.idle

bench-cookbook: $(READY)
	@$(BIN)/python -m benchmarks.cookbook $(ARGS)

bench-guards: $(READY)
	@$(BIN)/python -m benchmarks.guards $(if $(DATA),"$(DATA)") $(ARGS)

bench-erasure: $(READY)
	@test -n "$(DATA)" || { echo "Name the data: make bench-erasure DATA=path/to/data.json" >&2; exit 2; }
	@$(BIN)/python -m benchmarks.erasure "$(DATA)" $(ARGS)

bench-learning: $(JUDGE_READY)
	@test -n "$(DATA)" || { echo "Name the data: make bench-learning DATA=path/to/locomo.json" >&2; exit 2; }
	@$(JUDGE_BIN)/python -m benchmarks.learning "$(DATA)" $(ARGS)

bench-import: $(READY)
	@test -n "$(DATA)" || { echo "Name the data: make bench-import DATA=path/to/data.json" >&2; exit 2; }
	@$(BIN)/python -m benchmarks.speed.import_rate "$(DATA)" $(ARGS)

bench-upgrade: $(READY)
	@$(BIN)/python -m benchmarks.upgrade $(ARGS)

bench-faults: $(READY)
	@$(BIN)/python -m benchmarks.faults $(ARGS)

bench-citus: $(READY)
	@test -n "$(URL)" || { echo "Name a coordinator: make bench-citus URL=postgresql://postgres@host:5432/postgres" >&2; exit 2; }
	@$(BIN)/python -m benchmarks.citus "$(URL)" $(ARGS)

# Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o requirements.lock

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "comind-pg needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	@touch $@

# The rivals stay out of .venv. Our own libraries keep their locked versions, but for protobuf, which mem0 holds back.
$(BENCH_READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv-bench
	$(BENCH_BIN)/python -m pip install --quiet 'pip>=25.1'
	grep -v '^protobuf==' requirements.lock > .venv-bench/constraints.txt
	$(BENCH_BIN)/python -m pip install --quiet --constraint .venv-bench/constraints.txt --group bench --editable '.[inspector,rerank,server]'
	@touch $@

# The judge needs torch, which stays out of .venv.
$(JUDGE_READY): pyproject.toml
	$(PYTHON) -m venv .venv-judge
	$(JUDGE_BIN)/python -m pip install --quiet --editable '.[judge]'
	@touch $@
