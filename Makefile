# `make demo` and `make test` need only Python 3.10 or later, a C++ compiler and PyPI.
# docs/development.md describes every target.

PYTHON ?= python3
MICROMAMBA ?= micromamba
WERROR ?= OFF
OPWHEEL_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/opwheel
# Recorded models for test-hosts and test-onnx, which hold other people's code and so stay outside.
MODELS ?= $(wildcard ../shared/models)
# What `make wheels` builds: by default the sdist and every flavor.
WHEELS ?=
# What it builds for: as OPWHEEL_PINS and OPWHEEL_CUDA_ARCHITECTURES.
PINS ?= all
ARCHITECTURES ?= all
# What check-torches installs: all, oldest, newest, or as in 2.4,2.5.
TORCHES ?= all
# If set, the long targets run a sample of their tests, as in CI.
BRIEF ?=
export OPWHEEL_CACHE MICROMAMBA
# These would send a build or a test to another torch or library than the target means.
unexport OPWHEEL_LIBTORCH OPWHEEL_LIBRARY OPWHEEL_PINS OPWHEEL_NO_BUILD OPWHEEL_FLAVOR
# The environments come without bytecode, and hundreds of test processes import torch.
unexport PYTHONDONTWRITEBYTECODE

# Each environment has a name: its folder under ENVS, and that of its build under build/.
ENVS := $(OPWHEEL_CACHE)/envs
DEV := $(ENVS)/dev/bin
step = @printf '\n==> %s\n' "$(1)"
# With the base folder, ccache serves every checkout from the same entries.
within = PATH="$(ENVS)/$(1)/bin:$$PATH" CCACHE_BASEDIR="$(CURDIR)" CCACHE_SLOPPINESS=locale
pytest = $(ENVS)/$(1)/bin/python -m pytest -q $(PYTEST_ARGS)
suite = $(call pytest,$(1)) -n 2
# A prime, so that it does not always meet the same value of a parameter.
sample = $(if $(BRIEF),--every $(1))
with_torchvision = PYTHONPATH="$(ENVS)/newest/upstream" $(call pytest,newest)
beside = $(patsubst %,tests/python/upstream/test_%.py,$(1))
host = $(CURDIR)/build/$(1)/host/run_model
build_wheel = rm -rf build/$(1)/dist && $(call within,$(1)) python -m pip wheel . -v --no-deps \
  --no-build-isolation -w build/$(1)/dist --config-settings build-dir=build/$(1)/wheel \
  --config-settings cmake.define.OPWHEEL_WERROR=$(WERROR)
build_program = $(call within,$(1)) cmake -S $(2) -B build/$(1)/$(3) -G Ninja \
  -DPython_EXECUTABLE="$(ENVS)/$(1)/bin/python" -DOPWHEEL_WERROR=$(WERROR) && \
  $(call within,$(1)) cmake --build build/$(1)/$(3)
# Folder in tests/csrc, build folder, whether to look for races, and the shell for its run.sh. Builds
# it, and starts pytest on it. A fault ends the process, so its report must not be captured.
instrumented = $(call within,dev) CXX=$(CXX) cmake -S tests/csrc/$(1) -B build/$(2) -G Ninja \
  -DOPWHEEL_FIND_RACES=$(3) -DPython_EXECUTABLE="$(DEV)/python" -DOPWHEEL_WERROR=$(WERROR) && \
  $(call within,dev) cmake --build build/$(2) && \
  $(4) tests/csrc/$(1)/run.sh build/$(2) $(call pytest,dev) -n 2
emulated = $(call instrumented,emulator,$(1),$(2),sh) --device emulated --capture sys
sanitized = $(call instrumented,sanitizers,$(1),$(2),bash) --capture sys
from_matrix = $(shell $(PYTHON) -c 'import json; \
  flavors = json.load(open("tools/matrix.json"))["flavors"]; print($(1))')
FLAVORS = $(filter-out cpu,$(call from_matrix,*flavors))
toolkit = $(OPWHEEL_CACHE)/cuda/$(1)
# uv is to take the Pythons that are here, and fetch none.
with_wheel_tools = PATH="$(ENVS)/wheels/bin:$$PATH:$(ENVS)/old-python/bin" CCACHE_BASEDIR="$(CURDIR)" \
  UV_CACHE_DIR="$(OPWHEEL_CACHE)/uv" UV_PYTHON_DOWNLOADS=never PIP_ROOT_USER_ACTION=ignore
strict = $(if $(filter ON,$(WERROR)),--strict)
wheels = $(with_wheel_tools) PYTHONPATH=tools:python python -m wheels $(strict)
as_asked = --pins "$(PINS)" --architectures "$(ARCHITECTURES)"
# Build folder. cu113 is compiled with a later CUDA, so it could call what 11.3 lacks.
link_to_cuda_11_3 = home=$$(sh tools/cuda_toolkit.sh 11.3-runtime) && \
  $(CXX) -shared -Wl,-z,defs @$(1)/objects.txt "$$home/lib64/libcudart.so" -o $(1)/on_11_3.so
package = PYTHONPATH=tools:python $(DEV)/python -m host_packages $(1) build/hosts/dist/*.whl \
  --output dist/$(2) $(strict)
# The SDK is to call nobody, and to leave no server running.
with_dotnet = PATH="$(ENVS)/dotnet/lib/dotnet:$(DEV):$$PATH" DOTNET_ROOT="$(ENVS)/dotnet/lib/dotnet" \
  DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 DOTNET_NOLOGO=1 \
  DOTNET_GENERATE_ASPNET_CERTIFICATE=0 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 \
  MSBUILDDISABLENODEREUSE=1 UseSharedCompilation=false
# Environment, page and further packages. It measures the repaired wheel, as users get it.
benchmark = rm -rf build/bench && \
  $(ENVS)/$(1)/bin/python -m pip install -q --no-deps --target build/bench build/hosts/dist/*.whl && \
  PYTHONPATH="$(CURDIR)/build/bench$(3)" $(ENVS)/$(1)/bin/python benchmarks/run.py --page $(2) \
  $(or $(BENCH_ARGS),--output docs/figures)
benchmark_on_newest = $(call benchmark,newest,newest,:$(ENVS)/newest/upstream)
# Each list is imported in every order.
SIX_UPSTREAM := torch_scatter,torch_sparse,torchvision pyg_lib,torch_cluster,torch_spline_conv
TWO_UPSTREAM := torch_scatter,torchvision
RECORDED_ONNX = $(if $(MODELS),tests/python/onnx_export/test_recorded_models.py --models "$(MODELS)")
ONNX_TESTS = $(filter-out %/test_torchvision.py %/test_recorded_models.py, \
  $(wildcard tests/python/onnx_export/test_*.py)) $(RECORDED_ONNX)
# A pattern that matches nothing stays as it is, and so fails the tests.
pinned_dev_library = $$(echo "$(ENVS)"/dev/lib/python3.*/site-packages/opwheel/lib/*_torch2_10.*)

.PHONY: demo test test-all test-newest test-oldest test-upstream test-install test-hosts test-large
.PHONY: test-installed test-shipped test-slow installed test-sanitized check-races check-no-avx
.PHONY: test-first-use test-locking test-further test-flavors
.PHONY: test-compile test-onnx test-jit test-cuda test-emulated test-release test-wheels
.PHONY: wheels cuda-wheels check-flavors check-torches check-windows check-aarch64 check-macos
.PHONY: java dotnet hosts-wheel schemas lint format bench bench-newest bench-load stable-on-newest clean
.NOTPARALLEL:

# Else the idle threads of one test process spin on the cores that another needs.
test: export OMP_WAIT_POLICY = PASSIVE
test-%: export OMP_WAIT_POLICY = PASSIVE

demo: install-dev host-dev
	$(call step,Running a GNN in Python and in the C++ host)
	$(DEV)/python examples/karate_club.py --host "$(call host,dev)"

test: install-dev host-dev
	$(call step,Testing the stable binding)
	$(call suite,dev)
	$(call step,Testing the pinned binding)
	OPWHEEL_LIBRARY="$(pinned_dev_library)" $(call suite,dev) $(if $(BRIEF),--ignore tests/python/shim)
	$(call step,Testing the public surface and the life of a process)
	$(call suite,dev) tests/surface tests/csrc/process
	OPWHEEL_LIBRARY="$(pinned_dev_library)" $(call suite,dev) tests/csrc/process
	$(call step,Testing the C++ host)
	$(call pytest,dev) tests/hosts/cpp/test_cpp.py --host "$(call host,dev)"

# Once `installed` is made, the two halves write to no common file.
test-all: test-installed test-shipped test-slow
test-installed: test test-newest test-oldest test-upstream test-compile test-onnx test-jit \
  test-sanitized
test-shipped: test-release test-hosts test-wheels test-cuda
installed: install-dev stable-on-newest install-oldest install-upstream

test-newest: stable-on-newest
	$(call step,Testing the same stable library on torch 2.16)
	$(call suite,newest) $(call sample,7)
	$(with_torchvision) $(call beside,import_order accelerate) --upstream-packages torchvision \
	  $(call sample,3)
	$(with_torchvision) $(call beside,rotated) --oracle "$(ENVS)/newest/bin/python"

test-oldest: install-oldest
	$(call step,Testing the pinned binding on torch 1.12.1 and Python 3.9)
	$(call suite,oldest) $(call sample,3)

test-upstream: install-dev install-upstream host-upstream
	$(call step,Testing the C++ host on the torch 2.7.1 of conda-forge)
	$(call pytest,upstream) tests/hosts/cpp --host "$(call host,upstream)" \
	  --misfit-library "$(pinned_dev_library)"
	$(call step,Testing beside and against the upstream packages)
	$(call pytest,upstream) $(call beside,import_order accelerate geometric) \
	  $(call sample,3) $(addprefix --upstream-packages ,$(if $(BRIEF),$(TWO_UPSTREAM),$(SIX_UPSTREAM)))
	$(call pytest,upstream) $(call beside,exports)
	$(call pytest,dev) $(call beside,oracle) --oracle "$(ENVS)/upstream/bin/python"
	$(call step,Testing the benchmark)
	PYTHONPATH=benchmarks $(call pytest,upstream) --confcutdir tests/benchmarks tests/benchmarks

test-compile: install-dev host-dev
	$(call step,Testing torch.compile and torch.export and AOTInductor)
	$(call suite,dev) tests/python/compile --dist loadfile --host "$(call host,dev)" $(call sample,13)
	OPWHEEL_LIBRARY="$(pinned_dev_library)" $(call pytest,dev) tests/python/compile/test_pinned.py \
	  $(call sample,7)

test-onnx: install-dev
	$(call step,Testing ONNX export)
	$(call suite,dev) $(ONNX_TESTS) $(call sample,7)

test-jit: install-dev host-dev toolkit-12.8
	$(call step,Testing just-in-time builds)
	$(call suite,dev) tests/python/jit --ignore tests/python/jit/test_own_library.py \
	  --dist loadfile --host "$(call host,dev)" --cuda-home "$(call toolkit,12.8)" $(call sample,7) \
	  $(if $(BRIEF),--ignore tests/python/jit/test_kinds.py)

test-first-use: install-dev install-upstream
	$(call step,Testing a torch that the wheel has no library for)
	$(call pytest,upstream) tests/python/jit/test_own_library.py \
	  --misfit-wheel "$$(echo build/dev/dist/*.whl)"

test-sanitized: install-dev
	$(call step,Fuzzing under AddressSanitizer and UndefinedBehaviorSanitizer)
	$(call sanitized,sanitized,OFF) tests/csrc/fuzz tests/csrc/process/test_lifetime.py \
	  -k "not child and not loader" $(if $(BRIEF),--seeds 0:25)

check-races: install-dev
	$(call step,Calling from many threads under ThreadSanitizer)
	$(call sanitized,cpu-races,ON) tests/csrc/process/test_host_threads.py

check-no-avx: install-dev hosts-wheel
	$(call step,Testing the repaired wheel on a CPU without AVX)
	rm -rf build/no-avx
	$(DEV)/python -m pip install -q --no-deps --target build/no-avx build/hosts/dist/*.whl
	PYTHONPATH="$(CURDIR)/build/no-avx" OMP_WAIT_POLICY=PASSIVE \
	  qemu-x86_64 -cpu Nehalem $(call pytest,dev) tests/contract

test-install: install-dev
	$(call step,Testing source installs into clean environments)
	$(call pytest,dev) tests/tools/install

test-hosts: install-dev java dotnet env-newest env-upstream
	$(call step,Testing the packages in Java and .NET and the wheel in C and C++)
	$(call build_program,dev,tests/hosts/packages/dotnet,stand_in)
	$(with_dotnet) $(call pytest,dev) tests/hosts/packages --ignore tests/hosts/packages/test_flavor.py \
	  $(if $(MODELS),--models "$(MODELS)")

# As deep in build/ as the wheel's, so that ccache has the objects that they share.
test-emulated: install-dev
	$(call step,Testing the CUDA kernels on the emulator)
	$(call emulated,dev/emulator,OFF) tests/contract
	$(call emulated,dev/emulator,OFF) tests/python/ops $(addprefix tests/csrc/,ops cuda emulator) \
	  $(call sample,7)

test-cuda: test-flavors test-emulated

test-flavors: install-dev cuda-wheels java dotnet env-newest env-upstream
	$(call step,Testing the flavors in Python and in the hosts)
	$(call pytest,dev) tests/tools/flavors --flavor-wheels build/cuda/dist
	$(with_dotnet) $(call pytest,dev) tests/hosts/packages/test_flavor.py

test-release: env-wheels
	$(call step,Testing the workflows and their tools)
	$(with_wheel_tools) $(call pytest,wheels) --confcutdir tests/tools/release tests/tools/release

test-wheels: install-dev hosts-wheel env-old-python
	$(call step,Testing the audit)
	$(call pytest,dev) tests/tools/audit
	$(call step,Testing the repaired wheel beside the newest and the oldest torch)
	$(wheels) sdist cpu --pins hosts --output build/hosts/dist
	$(with_wheel_tools) python tools/check_wheel.py build/hosts/dist/*.whl --torch oldest

test-locking: install-dev hosts-wheel cuda-wheels
	$(call step,Locking the wheels downstream)
	$(with_wheel_tools) $(call pytest,dev) tests/tools/distribution --wheels build/hosts/dist \
	  --wheels build/cuda/dist

# What .ci/run has no time for.
test-slow: test-install test-locking test-first-use test-further

test-further: installed host-newest
	$(call step,Testing the pinned binding on the torch 2.7.1 of conda-forge)
	$(call suite,upstream)
	$(call step,Testing the compilers on torch 2.16 and beside torchvision)
	$(call pytest,newest) tests/python/compile -n 2 --dist loadfile --host "$(call host,newest)"
	$(with_torchvision) tests/python/compile/test_torchvision.py
	$(call step,Testing ONNX export on torch 2.16 and beside torchvision)
	$(call pytest,newest) $(ONNX_TESTS) -n 2 -k "not at_fixed_sizes and not (test_ops and torchscript)"
	$(with_torchvision) tests/python/onnx_export/test_torchvision.py
	$(call step,Testing ONNX export on torch 2.7.1)
	$(call pytest,upstream) tests/python/onnx_export/test_awkward_values.py $(RECORDED_ONNX)
	$(call step,Testing extensions on other torch versions)
	$(call pytest,newest) tests/python/jit/test_kinds.py
	$(call pytest,oldest) tests/python/jit/test_kinds.py
	$(call pytest,upstream) tests/python/jit/test_kinds.py
	$(call step,Looking for data races in the CUDA kernels)
	$(call emulated,dev/races,ON) tests/contract/test_contract.py::test_values \
	  tests/csrc/cuda/*_kernels.py tests/csrc/emulator/test_planted_faults.py

# The oldest GPU with the oldest compiler, which lack the most, and the newest with the newest.
cuda-wheels: env-wheels
	$(call step,Building cu118 and cu130 for one architecture each)
	rm -rf build/cuda/dist
	$(wheels) cu118 --pins 2.7 --architectures 37 --no-tests --output build/cuda/dist
	$(call link_to_cuda_11_3,build/wheels/cmake/cu118)
	$(wheels) cu130 --pins 2.10 --architectures 120 --no-tests --output build/cuda/dist

wheels: env-wheels env-old-python
	$(call step,Building the distribution into dist)
	$(wheels) $(WHEELS) $(as_asked)

check-torches: env-wheels env-old-python
	$(wheels) cpu --no-tests
	$(call step,Testing the wheel beside each torch)
	$(with_wheel_tools) python tools/check_wheel.py dist/opwheel-*.whl --torch $(TORCHES)

check-windows check-aarch64 check-macos: check-%: env-cross
	$(call within,cross) python tools/cross/$*.py $(strict) $(CROSS_ARGS)

check-flavors: install-dev env-wheels
	$(wheels) $(FLAVORS) $(as_asked) --no-tests
	$(call step,Linking cu113 to the runtime of CUDA 11.3)
	$(call link_to_cuda_11_3,build/wheels/cmake/cu113)
	$(call step,Testing the files)
	$(call pytest,dev) tests/tools/flavors/test_files.py --flavor-wheels dist \
	  $(if $(filter-out all,$(PINS) $(ARCHITECTURES)),,--complete)
	$(call step,Looking for register spills)
	$(DEV)/python tools/check_spills.py $(addprefix build/wheels/cmake/,$(FLAVORS))

test-large: install-dev
	$(call step,Testing tensors of many gigabytes)
	$(call pytest,dev) -m large

java: hosts-wheel
	$(call step,Building the Maven artifact into dist/maven)
	$(call package,java,maven)

dotnet: hosts-wheel env-dotnet
	$(call step,Building the NuGet package into dist/nuget)
	$(with_dotnet) $(call package,dotnet,nuget)

hosts-wheel: env-dev env-wheels
	$(call step,Building the libraries for the libtorch of each host)
	rm -rf build/hosts/dist
	$(wheels) cpu --pins hosts --no-tests --output build/hosts/dist

schemas: install-dev
	$(DEV)/python tools/write_schemas.py
	PYTHONPATH=tools $(DEV)/python -m host_packages.reference

# Not C#, which clang-format misreads.
CLANG_FORMATTED = $(shell find csrc hosts python tests -name '*.cpp' -o -name '*.h' \
  -o -name '*.java' -o -name '*.cu' -o -name '*.cuh')

lint: install-dev
	$(call step,Linting)
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	@$(DEV)/clang-format --dry-run --Werror $(CLANG_FORMATTED)
	$(DEV)/python tools/matrix_outputs.py --check
	$(DEV)/python tools/check_simd_symbols.py build/dev/wheel

format: env-dev
	$(DEV)/ruff check --fix-only
	$(DEV)/ruff format
	@$(DEV)/clang-format -i $(CLANG_FORMATTED)

bench: hosts-wheel env-upstream env-newest
	$(call benchmark,upstream,cpu,)
	$(if $(BENCH_ARGS),,$(benchmark_on_newest))

bench-newest: hosts-wheel env-newest
	$(benchmark_on_newest)

bench-load: install-dev
	$(DEV)/python benchmarks/cached_load.py

clean:
	rm -rf build dist

stable-on-newest: install-dev env-newest
	$(ENVS)/newest/bin/python -m pip install -q --force-reinstall --no-deps build/dev/dist/*.whl

install-%: env-%
	$(call step,Building and installing the wheel ($*))
	$(call build_wheel,$*)
	$(call within,$*) python -m pip install -q --force-reinstall --no-deps build/$*/dist/*.whl

host-%: env-%
	$(call step,Building the C++ host ($*))
	$(call build_program,$*,hosts/cpp,host)

flavor-%: env-wheels
	$(call step,Building the wheel of $* into dist)
	$(wheels) $* $(as_asked) --no-tests

toolkit-%:
	$(call step,Setting up CUDA $*)
	@sh tools/cuda_toolkit.sh $*

env-%:
	$(call step,Setting up $(ENVS)/$*)
	@PYTHON="$(PYTHON)" sh tools/make_env.sh $* "$(ENVS)/$*"
