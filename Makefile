# `make demo` and `make test` need only Python 3.10 or later, a C++ compiler and PyPI.
# docs/development.md describes every target.

PYTHON ?= python3
MICROMAMBA ?= micromamba
WERROR ?= OFF
OPWHEEL_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/opwheel
export OPWHEEL_CACHE
# These would send a build or a test to another torch or library than the target means.
unexport OPWHEEL_LIBTORCH OPWHEEL_LIBRARY

# Each environment has a name: its folder under ENVS, and that of its build under build/.
ENVS := $(OPWHEEL_CACHE)/envs
DEV := $(ENVS)/dev/bin
step = @printf '\n==> %s\n' "$(1)"
within = PATH="$(ENVS)/$(1)/bin:$$PATH"
pytest = $(ENVS)/$(1)/bin/python -m pytest -q $(PYTEST_ARGS)
host = $(CURDIR)/build/$(1)/host/run_model
# A pattern that matches nothing stays as it is, and so fails the tests.
pinned_dev_library = $$(echo "$(ENVS)"/dev/lib/python3.*/site-packages/opwheel/lib/*_torch2_10.*)

.PHONY: demo test test-all test-newest test-oldest test-upstream test-install test-large
.PHONY: lint format bench bench-rotated stable-on-newest clean
.NOTPARALLEL:

demo: install-dev host-dev
	$(call step,Running a GNN in Python and in the C++ host)
	$(DEV)/python examples/karate_club.py --host "$(call host,dev)"

test: install-dev host-dev
	$(call step,Testing the stable binding)
	$(call pytest,dev)
	$(call step,Testing the pinned binding)
	OPWHEEL_LIBRARY="$(pinned_dev_library)" $(call pytest,dev)
	$(call step,Testing the C++ host)
	$(call pytest,dev) tests/hosts/test_cpp.py --host "$(call host,dev)"

test-all: test test-newest test-oldest test-upstream test-install

test-newest: stable-on-newest
	$(call step,Testing the same stable library on torch 2.16)
	$(call pytest,newest)
	PYTHONPATH="$(ENVS)/newest/upstream" $(call pytest,newest) tests/upstream/test_import_order.py \
	  tests/upstream/test_accelerate.py --upstream-packages torchvision
	PYTHONPATH="$(ENVS)/newest/upstream" $(call pytest,newest) tests/upstream/test_rotated.py \
	  --oracle "$(ENVS)/newest/bin/python"

test-oldest: install-oldest
	$(call step,Testing the pinned binding on torch 1.12.1 and Python 3.9)
	$(call pytest,oldest)

test-upstream: install-dev install-upstream host-upstream
	$(call step,Testing the pinned binding on the torch 2.7.1 of conda-forge)
	$(call pytest,upstream)
	$(call pytest,upstream) tests/hosts --host "$(call host,upstream)" \
	  --misfit-library "$(pinned_dev_library)"
	$(call step,Testing beside and against the upstream packages)
	$(call pytest,upstream) tests/upstream/test_import_order.py \
	  tests/upstream/test_accelerate.py tests/upstream/test_geometric.py \
	  --upstream-packages torch_scatter,torch_sparse,torchvision \
	  --upstream-packages pyg_lib,torch_cluster,torch_spline_conv
	$(call pytest,dev) tests/upstream/test_oracle.py --oracle "$(ENVS)/upstream/bin/python"

test-install: install-dev
	$(call step,Testing source installs into clean environments)
	$(call pytest,dev) tests/install

test-large: install-dev
	$(call step,Testing tensors of many gigabytes)
	$(call pytest,dev) -m large

CXX_FILES = $(shell find csrc hosts -name '*.cpp' -o -name '*.h')

lint: install-dev
	$(call step,Linting)
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	@$(DEV)/clang-format --dry-run --Werror $(CXX_FILES)
	$(DEV)/python tools/check_simd_symbols.py build/dev/wheel

format: env-dev
	$(DEV)/ruff check --fix-only
	$(DEV)/ruff format
	@$(DEV)/clang-format -i $(CXX_FILES)

bench: install-upstream
	$(ENVS)/upstream/bin/python benchmarks/run.py $(BENCH_ARGS)

bench-rotated: stable-on-newest
	PYTHONPATH="$(ENVS)/newest/upstream" $(ENVS)/newest/bin/python benchmarks/run.py \
	  --family rotated $(BENCH_ARGS)

clean:
	rm -rf build

stable-on-newest: install-dev env-newest
	$(ENVS)/newest/bin/python -m pip install -q --force-reinstall --no-deps build/dev/dist/*.whl

install-%: env-%
	$(call step,Building and installing the wheel ($*))
	rm -rf build/$*/dist
	$(call within,$*) python -m pip wheel . -v --no-deps --no-build-isolation -w build/$*/dist \
	  --config-settings build-dir=build/$*/wheel \
	  --config-settings cmake.define.OPWHEEL_WERROR=$(WERROR)
	$(call within,$*) python -m pip install -q --force-reinstall --no-deps build/$*/dist/*.whl

host-%: env-%
	$(call step,Building the C++ host ($*))
	$(call within,$*) cmake -S hosts/cpp -B build/$*/host -G Ninja \
	  -DPython_EXECUTABLE="$(ENVS)/$*/bin/python" -DOPWHEEL_WERROR=$(WERROR)
	$(call within,$*) cmake --build build/$*/host

env-%:
	$(call step,Setting up $(ENVS)/$*)
	@PYTHON="$(PYTHON)" MICROMAMBA="$(MICROMAMBA)" sh tools/make_env.sh $* "$(ENVS)/$*"
