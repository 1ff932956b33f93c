PYTHON ?= python3
BIN := .venv/bin
CXX_FILES = $(shell find src bindings tests fuzz benchmarks -name '*.cpp' -o -name '*.h')
# Ordered by their number of tests, the longest files would come last and leave a core idle.
# They test the CPU, whatever else the machine has.
PYTEST := CUDA_VISIBLE_DEVICES= $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder --durations 5 -p no:opdiff
FUZZ_SECONDS ?= 10

.PHONY: all system demo test test-all test-gpu lint format sanitize sanitize-threads fuzz soak bench bench-scale accuracy clean

all: build/dev/build.ninja
	cmake --build build/dev --target opdiff _native
	@# Where Python may not write its caches, every start would compile the package.
	$(BIN)/python -m compileall -q python

system:
	@PYTHON=$(PYTHON) scripts/system-packages.sh

.venv/installed: requirements-dev.txt pyproject.toml | system
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements-dev.txt
	$(BIN)/pip install -q --no-build-isolation -Cwheel.cmake=false -Ceditable.mode=inplace -e .
	touch $@

build/dev/build.ninja: CMakePresets.json | .venv/installed
	cmake --preset dev
	touch $@

# The example holds real Paddle faults, so status 1 (findings) is the expected one.
demo: all
	rm -rf runs/demo
	$(BIN)/opdiff run examples/demo.txt --device cpu --out runs/demo || test $$? = 1

test: all
	cmake --build build/dev
	build/dev/opdiff_tests --gtest_brief=1
	$(PYTEST) -m 'not slow'

test-all: test
	@PYTHON=$(PYTHON) scripts/system-packages.sh ci
	$(PYTEST) -m slow

# It builds nothing, so that a tree can be carried to a machine that has only PyTorch and
# pytest, with or without .venv.
test-gpu:
	PYTHONPATH=$(CURDIR)/python:$(CURDIR)/tests/python $(or $(wildcard $(BIN)/python),$(PYTHON)) \
	  -m pytest -q -n 4 --dist loadfile --durations 5 tests/gpu

lint: .venv/installed
	@PYTHON=$(PYTHON) scripts/system-packages.sh ci
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	clang-format --dry-run --Werror $(CXX_FILES)
	scripts/tidy.sh

format: .venv/installed
	$(BIN)/ruff check --fix-only -q
	$(BIN)/ruff format -q
	clang-format -i $(CXX_FILES)

sanitize: system
	@PYTHON=$(PYTHON) scripts/system-packages.sh ci
	cmake --preset asan
	cmake --build build/asan --target opdiff_tests
	build/asan/opdiff_tests --gtest_brief=1

sanitize-threads: system
	cmake --preset tsan
	cmake --build build/tsan --target opdiff_thread_tests
	TSAN_OPTIONS=halt_on_error=1 build/tsan/opdiff_thread_tests --gtest_brief=1

soak: all
	SOAK_KILLS=200 CUDA_VISIBLE_DEVICES= $(BIN)/pytest -q -s tests/python/test_soak.py

fuzz:
	@PYTHON=$(PYTHON) scripts/system-packages.sh ci
	scripts/fuzz.sh $(FUZZ_SECONDS)

bench: all
	cmake --build build/dev --target opdiff_kernel_benchmarks opdiff_mpfr_loop
	CUDA_VISIBLE_DEVICES= $(BIN)/python benchmarks/ratios.py
	CUDA_VISIBLE_DEVICES= $(BIN)/python benchmarks/check_kernels.py
	CUDA_VISIBLE_DEVICES= $(BIN)/python benchmarks/ulp_speed.py --every 31
	CUDA_VISIBLE_DEVICES= $(BIN)/python benchmarks/ulp_mpmath.py

bench-scale: all
	cmake --build build/dev --target opdiff_null_worker
	CUDA_VISIBLE_DEVICES= $(BIN)/python benchmarks/scale.py

# It goes on where it was stopped.
accuracy: all
	CUDA_VISIBLE_DEVICES= $(BIN)/python benchmarks/accuracy.py

clean:
	rm -rf build python/opdiff/_bin python/opdiff/_native.*.so
