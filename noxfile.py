"""The suites and checks. `make NAME` runs one, and docs/development.md describes them."""

from __future__ import annotations

import os
from collections.abc import Sequence

import nox

from tools import ROOT, emptied
from tools.targets import builds
from tools.targets.builds import HOSTS_WHEEL, build_program, build_wheels, host_of
from tools.targets.environments import (
    AUDIO,
    DETECTION,
    DEV,
    NEWEST,
    OLDEST,
    ONNXRUNTIME,
    TEXT,
    UNICODE,
    UPSTREAM,
    WHEELS,
    WITH_DOTNET,
    WITH_WHEEL_TOOLS,
    Environment,
)
from tools.targets.settings import BRIEF, CACHE, files, group, run, target, words

nox.options.stop_on_first_error = True

TWO = "-n", "2"
BY_FILE = *TWO, "--dist", "loadfile"
TORCHVISION, OLDEST_GEOMETRIC = NEWEST.folder / "upstream", DEV.folder / "upstream"
OLDEST_TRANSFORMERS = DETECTION.folder / "upstream"
# Recorded models hold other people's code, and so stay outside.
_MODELS = os.environ.get("MODELS", "../shared/models" * (ROOT / "../shared/models").is_dir())
MODELS = ["--models", _MODELS] * bool(_MODELS)
# These have no ONNX form.
MORE_MODELS = [x for name in ("audio", "text") for x in ROOT.glob(f"../shared/more_models/{name}")]
RECORDED_ONNX = ["tests/python/onnx_export/test_recorded_models.py", *MODELS] * bool(MODELS)


def pytest(
    session: nox.Session,
    environment: Environment,
    *arguments: object,
    under: Sequence[str] = (),
    **variables: object,
) -> None:
    command = [*under, environment.python, "-m", "pytest", "-q", *words("PYTEST_ARGS"), *arguments]
    # Else the idle threads of one test process spin on the cores that another needs.
    run(session, command, OMP_WAIT_POLICY="PASSIVE", **variables)


def sample(every: int) -> list[str]:
    """A prime, so that it does not always meet the same value of a parameter."""
    return [f"--every={every}"] * BRIEF


def beside(*names: str) -> list[str]:
    return [f"tests/python/upstream/test_{name}.py" for name in names]


def onnx_tests(*names: str) -> list[object]:
    apart = "test_torchvision.py", "test_recorded_models.py"
    found = (x for name in names or "*" for x in files(f"tests/python/onnx_export/test_{name}.py"))
    own = (each for each in found if each.name not in apart)
    return [*(each.relative_to(ROOT) for each in own), *RECORDED_ONNX]


def pinned_dev_library() -> object:
    return next(DEV.folder.glob("lib/python3.*/site-packages/opwheel/lib/*_torch2_10.*"))


def instrumented(session: nox.Session, project: str, folder: str, races: bool) -> list[str]:
    """Builds a project of tests/csrc, and gives the command that runs another on it."""
    options = f"-DOPWHEEL_FIND_RACES={'ON' if races else 'OFF'}"
    build_program(session, DEV, f"tests/csrc/{project}", folder, options)
    return ["bash", f"tests/csrc/{project}/run.sh", f"build/{folder}"]


# A fault ends the process, so its report must not be captured.
SANITIZED = *TWO, "--capture", "sys"
EMULATED = *SANITIZED, "--device", "emulated"


def probe_the_table(session: nox.Session, environment: Environment) -> None:
    """As deep in build/ as the wheel's, so that ccache has the objects that they share."""
    folder = f"{environment.name}/probe"
    build_program(session, environment, "tests/csrc/table", folder)
    for library in files(f"build/{folder}/libopwheel_*"):
        options = "--confcutdir", "tests/csrc/table", "tests/csrc/table"
        pytest(session, environment, *options, OPWHEEL_LIBRARY=library)


@target("install-dev", "host-dev")
def demo(session: nox.Session) -> None:
    run(session, [DEV.python, "examples/force_field.py"])
    run(session, [DEV.python, "examples/karate_club.py", "--host", host_of(DEV)])


@target("install-dev", "host-dev")
def test(session: nox.Session) -> None:
    pinned = pinned_dev_library()
    pytest(session, DEV, *TWO, *sample(2))
    # Its kernels are the same.
    pytest(session, DEV, *TWO, *sample(7), OPWHEEL_LIBRARY=pinned)
    pytest(session, DEV, *TWO, "tests/surface", "tests/csrc/process")
    pytest(session, DEV, *TWO, "tests/csrc/process", OPWHEEL_LIBRARY=pinned)
    probe_the_table(session, DEV)
    pytest(session, DEV, "tests/hosts/cpp/test_cpp.py", "--host", host_of(DEV))


@target("stable-on-newest")
def test_newest(session: nox.Session) -> None:
    pytest(session, NEWEST, *TWO, *sample(11))
    orders = *beside("import_order", "accelerate"), "--upstream-packages", "torchvision"
    pytest(session, NEWEST, *orders, *sample(3), PYTHONPATH=TORCHVISION)
    pytest(session, NEWEST, *beside("rotated"), "--oracle", NEWEST.python, PYTHONPATH=TORCHVISION)


@target("install-oldest")
def test_oldest(session: nox.Session) -> None:
    pytest(session, OLDEST, *TWO, *sample(7))
    probe_the_table(session, OLDEST)


@target("install-dev", "install-upstream", "host-upstream")
def test_upstream(session: nox.Session) -> None:
    misfit = "--misfit-library", pinned_dev_library()
    pytest(session, UPSTREAM, "tests/hosts/cpp", "--host", host_of(UPSTREAM), *misfit)
    # Each list is imported in every order.
    lists = ["torch_scatter,torch_sparse,torchvision", "pyg_lib,torch_cluster,torch_spline_conv"]
    orders = [
        f"--upstream-packages={x}" for x in (["torch_scatter,torchvision"] if BRIEF else lists)
    ]
    pytest(
        session, UPSTREAM, *beside("import_order", "accelerate", "geometric"), *orders, *sample(3)
    )
    pytest(session, UPSTREAM, *beside("exports", "vesin", "sparse_tensor"))
    pytest(session, DEV, *beside("oracle", "samplers"), "--oracle", UPSTREAM.python)
    own = "--confcutdir", "tests/benchmarks", "tests/benchmarks"
    pytest(session, UPSTREAM, *own, PYTHONPATH="benchmarks")


@target("stable-on-newest", "drop-ins")
def test_drop_ins(session: nox.Session) -> None:
    pytest(session, DEV, *TWO, "tests/python/geometric", "tests/python/drop_ins")
    on_newest = "tests/python/geometric", "tests/python/drop_ins/test_imports.py"
    pytest(
        session, NEWEST, *TWO, *on_newest, *["-k", "not example and not real and not onnx"] * BRIEF
    )


@target("stable-on-newest")
def test_accelerate(session: nox.Session) -> None:
    tests = *TWO, "tests/python/accelerate"
    pytest(session, DEV, *tests)
    pytest(session, DEV, *tests, *sample(5), PYTHONPATH=OLDEST_GEOMETRIC)
    pytest(session, DEV, *tests, *sample(7), OPWHEEL_LIBRARY=pinned_dev_library())
    pytest(session, NEWEST, *tests, *sample(5))


@target("stable-on-detection")
def test_detection(session: nox.Session) -> None:
    tests = *TWO, "tests/python/detectors", "-p", "no:huggingface_hub"
    pytest(session, DETECTION, *tests, *beside("detectron2"), "--oracle", DETECTION.python)
    older = "-m", "not newer_transformers", *sample(3)
    pytest(session, DETECTION, *tests, *older, PYTHONPATH=OLDEST_TRANSFORMERS)


def beside_torchaudio(session: nox.Session, environment: Environment) -> None:
    options = "--oracle", environment.python, "--upstream-packages", "torchaudio"
    tests = *TWO, *beside("torchaudio", "import_order"), *options
    pytest(session, environment, *tests, PYTHONPATH=environment.folder / "upstream")


@target("stable-on-newest")
def test_audio(session: nox.Session) -> None:
    beside_torchaudio(session, NEWEST)


@target("stable-on-newest", "install-oldest", "env-unicode")
def test_text(session: nox.Session) -> None:
    run(session, [UNICODE.python, "tools", "unicode_tables", "--check"])
    pytest(session, DEV, *TWO, "tests/python/text")
    pytest(session, OLDEST, *TWO, "tests/python/text", *sample(3))
    # The wheel has no pin for this torch, so one is built, in a cache that no other test sees.
    cache = emptied(ROOT / "build/newest/cache")
    pytest(session, NEWEST, "tests/python/text", *sample(3), OPWHEEL_CACHE=cache)
    (pin,) = cache.glob("libraries/*/*/libopwheel_*")
    pytest(session, NEWEST, "tests/contract/test_contract.py", *sample(13), OPWHEEL_LIBRARY=pin)


@target("install-dev", "install-audio", "install-text")
def test_older_packages(session: nox.Session) -> None:
    """torchaudio 2.7 and torchtext, each on a torch of its own."""
    beside_torchaudio(session, AUDIO)
    pytest(session, TEXT, *beside("import_order"), "--upstream-packages", "torchtext")
    pytest(session, DEV, *TWO, *beside("torchtext"), "--oracle", TEXT.python)


@target("env-unicode")
def unicode(session: nox.Session) -> None:
    run(session, [UNICODE.python, "tools", "unicode_tables"])


@target("installed", "drop-ins")
def test_mixed(session: nox.Session) -> None:
    """The drop-ins on the pinned libraries, and in every order with real packages."""
    tests = "tests/python/geometric", "tests/python/drop_ins/test_imports.py"
    pytest(session, DEV, *TWO, *tests, OPWHEEL_LIBRARY=pinned_dev_library())
    # The real torch_sparse imports both of the others, and ours has to do without them.
    lists = [
        "torch_sparse,torch_scatter+opwheel,pyg_lib+opwheel",
        "torch_sparse+opwheel,torch_scatter,pyg_lib",
    ]
    pytest(session, UPSTREAM, *beside("import_order"), *(f"--upstream-packages={x}" for x in lists))


@target("install-dev", "host-dev")
def test_compile(session: nox.Session) -> None:
    pytest(session, DEV, *BY_FILE, "tests/python/compile", "--host", host_of(DEV), *sample(13))
    pinned = pinned_dev_library()
    pytest(session, DEV, "tests/python/compile/test_pinned.py", *sample(7), OPWHEEL_LIBRARY=pinned)


@target("install-dev")
def test_onnx(session: nox.Session) -> None:
    pytest(session, DEV, *TWO, *onnx_tests(), *sample(7))


@target("install-dev", "install-upstream", "env-onnxruntime")
def test_onnxruntime(session: nox.Session) -> None:
    (header,) = ONNXRUNTIME.folder.glob("include/**/onnxruntime_c_api.h")
    tests = *TWO, "tests/csrc/onnxruntime", "--onnxruntime-header", header
    pytest(session, DEV, *tests, *sample(3))
    pytest(session, UPSTREAM, *tests, *sample(7), PYTHONPATH=ONNXRUNTIME.folder / "upstream")


@target("install-dev", "host-dev", "toolkit-12.8")
def test_jit(session: nox.Session) -> None:
    given = "--host", host_of(DEV), "--cuda-home", CACHE / "cuda/12.8"
    apart = "--ignore", "tests/python/jit/test_own_library.py"
    pytest(session, DEV, *BY_FILE, "tests/python/jit", *apart, *given, *sample(11))


@target("install-dev")
def test_sanitized(session: nox.Session) -> None:
    under = instrumented(session, "sanitizers", "sanitized", races=False)
    tests = (
        "tests/csrc/fuzz",
        "tests/csrc/process/test_lifetime.py",
        "-k",
        "not child and not loader",
    )
    pytest(session, DEV, *SANITIZED, *tests, *["--seeds=0:25"] * BRIEF, under=under)
    nodes = "tests/csrc/onnxruntime", "-k", "not header and not measured"
    library = ROOT / "build/sanitized/libopwheel_cpu_onnxruntime.so"
    # The runtime is slow to open a model here.
    every = f"--every={29 if BRIEF else 5}"
    pytest(session, DEV, *SANITIZED, *nodes, every, under=under, ONNXRUNTIME_OPS=library)


@target("env-wheels")
def test_release(session: nox.Session) -> None:
    own = "--confcutdir", "tests/tools/release", "tests/tools/release"
    pytest(session, WHEELS, *own, under=(), **WITH_WHEEL_TOOLS)


@target("install-dev", "java", "dotnet", "env-newest", "install-upstream")
def test_hosts(session: nox.Session) -> None:
    build_program(session, DEV, "tests/hosts/packages/stand_in", "dev/stand_in")
    build_program(session, UPSTREAM, "tests/csrc/table", "upstream/probe")
    tests = "tests/hosts/packages", "--ignore", "tests/hosts/packages/test_flavor.py"
    more = [f"--models={each}" for each in MORE_MODELS]
    pytest(session, DEV, *tests, *MODELS, *more, *sample(3), under=(), **WITH_DOTNET)


@target("install-dev", "hosts-wheel", "env-old-python")
def test_wheels(session: nox.Session) -> None:
    pytest(session, DEV, "tests/tools/audit")
    options = {"PYTEST_ADDOPTS": " ".join(sample(11)), "OMP_WAIT_POLICY": "PASSIVE"}
    build_wheels(
        session, "sdist", "cpu", "--pins", "hosts", "--output", "build/hosts/dist", **options
    )
    check = [WHEELS.python, "tools/check_wheel.py", *files(HOSTS_WHEEL), "--torch", "oldest"]
    run(session, check, **WITH_WHEEL_TOOLS, **options)


@target("install-dev")
def test_emulated(session: nox.Session) -> None:
    # As deep in build/ as the wheel's, so that ccache has the objects that they share.
    under = instrumented(session, "emulator", "dev/emulator", races=False)
    pytest(session, DEV, *EMULATED, "tests/contract", *sample(5), under=under)
    others = "tests/python/ops", "tests/csrc/ops", "tests/csrc/cuda", "tests/csrc/emulator"
    pytest(session, DEV, *EMULATED, *others, *sample(11), under=under)
    pytest(session, DEV, *TWO, "tests/tools/gpu", *sample(3))


@target("install-dev", "cuda-wheels", "java", "dotnet", "env-newest", "env-upstream")
def test_flavors(session: nox.Session) -> None:
    pytest(session, DEV, "tests/tools/flavors", "--flavor-wheels", "build/cuda/dist")
    build_program(session, DEV, "tests/hosts/packages/stand_in", "dev/stand_in")
    pytest(session, DEV, "tests/hosts/packages/test_flavor.py", *sample(3), under=(), **WITH_DOTNET)


@target("install-dev")
def test_install(session: nox.Session) -> None:
    pytest(session, DEV, "tests/tools/install")


@target("install-dev", "drop-ins")
def test_frozen(session: nox.Session) -> None:
    pytest(session, DEV, "tests/tools/frozen")


@target("install-dev", "hosts-wheel", "cuda-wheels")
def test_locking(session: nox.Session) -> None:
    wheels = "--wheels", "build/hosts/dist", "--wheels", "build/cuda/dist"
    pytest(session, DEV, "tests/tools/distribution", *wheels, under=(), **WITH_WHEEL_TOOLS)


@target("install-dev", "install-upstream")
def test_first_use(session: nox.Session) -> None:
    misfit = "--misfit-wheel", *files("build/dev/dist/*.whl")
    pytest(session, UPSTREAM, "tests/python/jit/test_own_library.py", *misfit)


@target("installed", "host-newest")
def test_further(session: nox.Session) -> None:
    pytest(session, UPSTREAM, *TWO)
    pytest(session, NEWEST, *BY_FILE, "tests/python/compile", "--host", host_of(NEWEST))
    pytest(session, NEWEST, "tests/python/compile/test_torchvision.py", PYTHONPATH=TORCHVISION)
    narrowed = "-k", "not at_fixed_sizes and not (test_ops and torchscript)"
    pytest(session, NEWEST, *TWO, *onnx_tests(), *narrowed)
    pytest(session, NEWEST, "tests/python/onnx_export/test_torchvision.py", PYTHONPATH=TORCHVISION)
    pytest(session, UPSTREAM, *onnx_tests("awkward_values", "native*"))
    for environment in NEWEST, OLDEST, UPSTREAM:
        pytest(session, environment, "tests/python/jit/test_kinds.py")
    under = instrumented(session, "emulator", "dev/races", races=True)
    tests = "tests/contract/test_contract.py::test_values", *files("tests/csrc/cuda/*_kernels.py")
    pytest(
        session, DEV, *EMULATED, *tests, "tests/csrc/emulator/test_planted_faults.py", under=under
    )


@target("install-dev")
def test_large(session: nox.Session) -> None:
    pytest(session, DEV, "-m", "large")


# Once `installed` is made, the first two write to no common file.
_ON_INSTALLS = (
    "newest oldest upstream drop-ins accelerate detection audio text compile onnx onnxruntime jit "
    "sanitized"
)
group("test-installed", "test", *(f"test-{each}" for each in _ON_INSTALLS.split()))
group("test-shipped", "test-release", "test-hosts", "test-wheels", "test-cuda")
_SLOW = "install frozen locking first-use mixed older-packages further"
group("test-slow", *(f"test-{each}" for each in _SLOW.split()))
group("test-cuda", "test-flavors", "test-emulated")
group("test-all", "test-installed", "test-shipped", "test-slow")


@target("install-dev")
def check_races(session: nox.Session) -> None:
    under = instrumented(session, "sanitizers", "cpu-races", races=True)
    pytest(session, DEV, *SANITIZED, "tests/csrc/process/test_host_threads.py", under=under)


@target("install-dev", "hosts-wheel")
def check_no_avx(session: nox.Session) -> None:
    site, under = builds.unpacked_wheel(session, "no-avx"), ["qemu-x86_64", "-cpu", "Nehalem"]
    pytest(session, DEV, "tests/contract", under=under, PYTHONPATH=site)


@target("env-wheels", "env-old-python")
def check_torches(session: nox.Session) -> None:
    build_wheels(session, "cpu", "--no-tests")
    wheel, torches = files("dist/opwheel-*.whl")[0], os.environ.get("TORCHES", "all")
    run(
        session,
        [WHEELS.python, "tools/check_wheel.py", wheel, "--torch", torches],
        **WITH_WHEEL_TOOLS,
    )


@target("install-dev", "env-wheels")
def check_flavors(session: nox.Session) -> None:
    build_wheels(session, *builds.FLAVORS, *builds.AS_ASKED, "--no-tests")
    builds.link_to_cuda_11_3(session, "cu113")
    complete = ["--complete"] * (builds.PINS == builds.ARCHITECTURES == "all")
    pytest(session, DEV, "tests/tools/flavors/test_files.py", "--flavor-wheels", "dist", *complete)
    folders = (f"build/wheels/cmake/{flavor}" for flavor in builds.FLAVORS)
    run(session, [DEV.python, "tools", "check_spills", *folders])


def clang_format(*options: str) -> list[object]:
    """Not C#, which it misreads."""
    suffixes = ".cpp", ".h", ".java", ".cu", ".cuh"
    found = (x for folder in ("csrc", "hosts", "python", "tests") for x in files(f"{folder}/**/*"))
    return [DEV.bin / "clang-format", *options, *(x for x in found if x.suffix in suffixes)]


def dotnet_format(session: nox.Session, *options: str) -> None:
    for folder in "hosts", "tests/hosts":
        command = ["dotnet", "format", "whitespace", folder, "--folder", *options]
        run(session, command, **WITH_DOTNET)


@target("install-dev", "env-dotnet")
def lint(session: nox.Session) -> None:
    run(session, [DEV.bin / "ruff", "check"])
    run(session, [DEV.bin / "ruff", "format", "--check"])
    run(session, [DEV.bin / "mypy"])
    run(session, [DEV.bin / "lint-imports", "--no-cache", "--no-logo"], PYTHONPATH="python")
    session.run(*map(str, clang_format("--dry-run", "--Werror")), log=False)
    dotnet_format(session, "--verify-no-changes")
    run(session, [DEV.python, "tools", "matrix_outputs", "--check"])
    run(session, [DEV.python, "tools", "check_simd_symbols", "build/dev/wheel"])


@target("env-dev", "env-dotnet", name="format")
def format_sources(session: nox.Session) -> None:
    run(session, [DEV.bin / "ruff", "check", "--fix-only"])
    run(session, [DEV.bin / "ruff", "format"])
    session.run(*map(str, clang_format("-i")), log=False)
    dotnet_format(session)


def run_page(session: nox.Session, environment: Environment, page: str, **variables: str) -> None:
    options = words("BENCH_ARGS") or ["--output", "docs/figures"]
    run(session, [environment.python, "benchmarks/run.py", "--page", page, *options], **variables)


def benchmark(session: nox.Session, environment: Environment, page: str, *more: object) -> None:
    """It measures the repaired wheel, as users get it."""
    path = os.pathsep.join(map(str, [builds.unpacked_wheel(session, "bench"), *more]))
    run_page(session, environment, page, PYTHONPATH=path)


@target("hosts-wheel", "env-upstream", "env-newest")
def bench(session: nox.Session) -> None:
    benchmark(session, UPSTREAM, "cpu", UPSTREAM.folder / "upstream")
    if not words("BENCH_ARGS"):
        benchmark(session, NEWEST, "newest", TORCHVISION)


@target("hosts-wheel")
def bench_geometric(session: nox.Session) -> None:
    benchmark(session, DEV, "geometric")


@target("hosts-wheel", "env-detection")
def bench_detection(session: nox.Session) -> None:
    benchmark(session, DETECTION, "detection")


@target("hosts-wheel", "env-audio")
def bench_audio(session: nox.Session) -> None:
    benchmark(session, AUDIO, "audio")


@target("hosts-wheel")
def bench_onnx(session: nox.Session) -> None:
    benchmark(session, DEV, "onnx")


@target("install-text")
def bench_text(session: nox.Session) -> None:
    """The hosts' wheel has no pin for torchtext's torch."""
    run_page(session, TEXT, "text")


@target("hosts-wheel", "env-newest")
def bench_newest(session: nox.Session) -> None:
    benchmark(session, NEWEST, "newest", TORCHVISION)


@target("install-dev")
def bench_load(session: nox.Session) -> None:
    run(session, [DEV.python, "benchmarks/cached_load.py"])
