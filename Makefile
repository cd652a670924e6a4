PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find cpp python -type f -not -name '*.pyc')
CPP := $(filter %.cpp %.hpp,$(SOURCES)) bench/peak.cpp
# With WERROR=ON, as in CI, compiler warnings are errors.
WERROR ?= OFF
# Left out: tests whose time goes into statistics, or into Python.
SANITIZED := tests/kernels tests/test_odd_arguments.py tests/test_resuming.py \
	tests/test_checkpoints.py tests/test_file_format.py tests/test_flow_kinks.py \
	tests/test_flow_methods.py tests/test_sgd_combinations.py tests/test_row_weights.py \
	-k "not (descent or pile_up or stepped_over or gives_way or depend_on_each or 1e10 or large_samples or stated_error or for_a_link or ctrl_c or follows_torch)"
INSTALL := $(BIN)/python -m pip install --quiet --config-settings=cmake.define.RHOFLOW_WERROR=$(WERROR)

.PHONY: demo test sanitize lint format docs dist accuracy bench survey tables estimators limits peak timings clean

demo: $(VENV)/.rhoflow
	$(BIN)/rhoflow compare penguins --out out

# Two processes with a thread each. The tests of threads ask for more, and `sanitize` has more throughout.
test: $(VENV)/.rhoflow $(VENV)/.test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist worksteal

# The core's tests under ASan and UBSan, on the widest instruction set or on SIMD=avx2 or baseline.
SIMD ?= $(shell $(BIN)/python -c "import rhoflow; print(rhoflow.build_info()['simd'])")
sanitize: $(VENV)/.rhoflow $(VENV)/.test
	$(INSTALL) --no-deps --upgrade --target $(VENV)/sanitized --config-settings=cmake.build-type=Debug \
		--config-settings=cmake.define.RHOFLOW_SANITIZE=ON --config-settings=cmake.define.RHOFLOW_SETS=$(SIMD) .
	PYTHONPATH=$(VENV)/sanitized ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32 OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		$(BIN)/python -m pytest -q -n 2 --dist worksteal --capture=sys $(SANITIZED)

# The flows' true errors on 1,200 drawn problems. For instance: make accuracy ARGS="--kind kinked"
accuracy: $(VENV)/.rhoflow
	PYTHONPATH=tests OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m accuracy $(ARGS)

docs: $(VENV)/.docs
	$(BIN)/mkdocs build

# An sdist, and from it a wheel that carries its OpenMP library.
dist: $(VENV)/.dist
	rm -rf out/dist
	$(BIN)/python -m build --outdir out/dist
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir out/dist out/dist/*-linux_*.whl
	rm out/dist/*-linux_*.whl

# mypy reads the types of the optional packages, which come with the tests.
lint: $(VENV)/.lint $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP)

format: $(VENV)/.lint
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CPP)

# For instance: make bench ARGS="--odd"
bench: $(VENV)/.rhoflow $(VENV)/.bench
	$(BIN)/python -m bench.ratios $(ARGS)

survey: $(VENV)/.rhoflow
	$(BIN)/python -m bench.survey

tables: $(VENV)/.rhoflow $(VENV)/.bench
	$(BIN)/python -m bench.tables

estimators: $(VENV)/.rhoflow $(VENV)/.bench
	$(BIN)/python -m bench.estimators

limits: $(VENV)/.rhoflow $(VENV)/.bench
	$(BIN)/python -m bench.limits
	$(BIN)/python -m bench.populations
	$(BIN)/python -m bench.kernels
	$(BIN)/python -m bench.diffusion
	$(BIN)/python -m bench.ranks
	$(BIN)/python -m bench.growth

peak: | $(BIN)/python
	$(CXX) -O2 -march=native -fopenmp bench/peak.cpp -o $(VENV)/peak && $(VENV)/peak

timings: $(VENV)/.rhoflow $(VENV)/.bench
	$(BIN)/python -m pytest -q bench/timings.py --benchmark-columns=median,iqr --benchmark-sort=name $(ARGS)

clean:
	rm -rf $(VENV) out

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.rhoflow: $(SOURCES) | $(BIN)/python
	@echo "Building rhoflow; this takes a minute or two."
	$(INSTALL) .
	@touch $@

# An extra's requirements alone, so that adding one does not build the package again.
$(addprefix $(VENV)/.,test lint docs dist bench): $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -c "import tomllib; p = tomllib.load(open('$<', 'rb'))['project']; \
		print(*p['dependencies'], *p['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(BIN)/python -m pip install --quiet -r $@.txt
	@touch $@
