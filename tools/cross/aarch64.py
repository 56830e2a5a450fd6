"""Cross-builds the wheel for Linux aarch64, audits it, and tests it under qemu.

The wheel needs the cross compiler's glibc, so it is a check, and not the one to release.
"""

from __future__ import annotations

import compileall
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from opwheel._base.errors import OpwheelError
from opwheel._base.pins import pin_suffix
from tools import ROOT, emptied

from .crossing import (
    FOR_TORCH,
    MATRIX,
    audit,
    build_wheel,
    cached,
    conda_packages,
    parser_for,
    require_program,
    run,
    run_main,
    step,
)

WORK = ROOT / "build/cross/aarch64"
_PIN = MATRIX["stable_since"]
_PREREQUISITES = "On Debian: apt-get install g++-aarch64-linux-gnu qemu-user"
# The same as this one, so that the bytecode which pip writes here serves there.
_PYTHON = "{}.{}".format(*sys.version_info)
_BESIDE_TORCH = sorted([*FOR_TORCH, "pytest>=8"])
# Emulated, the references are slow. The libraries share their kernels, so the pinned one gets what
# passes through its binding: errors and gradients.
_TESTS = {
    "stable": ["values", "bad_input", "gradients_in_narrow_dtypes"],
    "pinned": ["bad_input", "each_gradient_alone_equals_all_together"],
}
_CONTRACT = "tests/contract/test_contract.py"
_VECTOR_OPERAND = re.compile(r"\bv\d+\.(16b|8h|4s|2d)\b")
# Scalar code has such loads and stores too, so they count only where a kernel does nothing else.
_VECTOR_COPY, _ONLY_COPIES = re.compile(r"\bq\d+\b"), "gather_simd.cpp"


def require_neon(objdump: str) -> None:
    """The vector extensions would also compile to scalar code, and pass every test."""
    step("Looking for NEON in the SIMD kernels")
    for source in sorted(ROOT.glob("csrc/kernels/*/*_simd.cpp")):
        file = WORK / f"cmake/CMakeFiles/simd_baseline.dir/{source.relative_to(ROOT)}.o"
        code = subprocess.check_output([objdump, "--disassemble", file], text=True)
        operand = _VECTOR_COPY if source.name == _ONLY_COPIES else _VECTOR_OPERAND
        count = sum(bool(operand.search(line)) for line in code.splitlines())
        if not count:
            raise OpwheelError(f"{source.name} has no NEON instruction")
        print(f"{count:6} instructions on whole vectors in {source.name}")


def python_packages() -> Path:
    torch = f"torch==={MATRIX['pins'][_PIN]['release']}"

    def fill(folder: Path) -> None:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
        pip += ["--platform=manylinux_2_28_aarch64", "--platform=manylinux2014_aarch64"]
        run(*pip, "--target", folder, "--no-deps", torch)
        run(*pip, "--target", folder, "--upgrade", *_BESIDE_TORCH)

    return cached("aarch64-packages", (_PYTHON, torch, _BESIDE_TORCH), fill)


def test(wheel: Path, qemu: str, compiler: str, whole: bool, pytest_arguments: list[str]) -> None:
    python = conda_packages("aarch64-python", "--platform=linux-aarch64", f"python={_PYTHON}")
    installed = emptied(WORK / "installed")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
    compileall.compile_dir(installed, quiet=1)
    libc = subprocess.check_output([compiler, "-print-file-name=libc.so.6"], text=True).strip()
    # torch does not start on a Cortex-A53. This is Graviton 2's core, which has NEON alone.
    emulator = [qemu, "-cpu", "neoverse-n1", "-L", Path(libc).resolve().parents[1]]
    pytest = [*emulator, python / "bin/python", "-m", "pytest", "-q", *pytest_arguments]
    variables = {
        "PYTHONPATH": f"{installed}:{python_packages()}",
        "OPWHEEL_NO_BUILD": "1",
        # A thread that spins takes the time of one that works.
        "OMP_WAIT_POLICY": "passive",
        "OPENBLAS_NUM_THREADS": "1",
    }
    for binding, suffix in {"stable": "stable", "pinned": pin_suffix(_PIN, "new")}.items():
        step(f"Testing the {binding} library under qemu")
        tests = [_CONTRACT] if whole else [f"{_CONTRACT}::test_{x}" for x in _TESTS[binding]]
        library = installed / f"opwheel/lib/libopwheel_cpu_{suffix}.so"
        run(*pytest, *tests, OPWHEEL_LIBRARY=str(library), **variables)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--whole", action="store_true", help="run all of the contract")
    parser.add_argument("pytest_arguments", nargs="*", help="after --")
    given = parser.parse_args()
    names = ("aarch64-linux-gnu-g++", "aarch64-linux-gnu-objdump", "qemu-aarch64")
    compiler, objdump, qemu = (require_program(name, _PREREQUISITES) for name in names)
    defines = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_CXX_COMPILER": compiler,
        "OPWHEEL_PLATFORM": "linux-aarch64",
        "OPWHEEL_PINS": f"{given.pins},{_PIN}",
        "OPWHEEL_WERROR": given.strict,
    }
    wheel = build_wheel(WORK, "linux_aarch64", defines)
    require_neon(objdump)
    audit(wheel)
    test(wheel, qemu, compiler, given.whole, given.pytest_arguments)


if __name__ == "__main__":
    run_main(main)
