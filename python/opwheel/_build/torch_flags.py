"""What a compiler needs, to build against a libtorch."""

from __future__ import annotations

import sys
import sysconfig
from pathlib import Path

from .._base.libtorch import Libtorch
from .._base.progress import say
from .compiler import Compiler

LIBRARY_SUFFIX = ".dylib" if sys.platform == "darwin" else ".so"


def header_folders(libtorch: Libtorch) -> list[Path]:
    include = libtorch.include_dir
    # conda-forge's package links to the prefix's headers, among which pybind11's are.
    real = (include / "ATen").resolve().parent
    return list(dict.fromkeys([include, include / "torch/csrc/api/include", real]))


def python_header_folder() -> Path:
    return Path(sysconfig.get_path("include"))


def system_includes(folders: list[Path]) -> list[str]:
    # Naming the compiler's own folder would break the #include_next in <cmath>.
    named = (folder for folder in folders if folder != Path("/usr/include"))
    return [word for folder in named for word in ("-isystem", str(folder))]


def language_flags(libtorch: Libtorch) -> list[str]:
    flags = ["-std=c++20" if libtorch.build.minor >= (2, 13) else "-std=c++17"]
    if sys.platform == "linux":
        flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={int(libtorch.build.abi != 'old')}")
    return flags


def library_files(libtorch: Libtorch, *names: str) -> list[Path]:
    return [libtorch.library_dir / f"lib{name}{LIBRARY_SUFFIX}" for name in names]


def threading_flags(libtorch: Libtorch, compiler: Compiler) -> list[str]:
    """For compiling alone. No OpenMP runtime is linked, so that libtorch's own serves."""
    config = (libtorch.include_dir / "ATen/Config.h").read_text()
    if "#define AT_PARALLEL_OPENMP 1" not in config:
        return ["-DAT_PARALLEL_NATIVE"] if "#define AT_PARALLEL_NATIVE 1" in config else []
    flags = ["-DAT_PARALLEL_OPENMP"]
    if not compiler.is_clang:
        return [*flags, "-fopenmp"]
    # GCC's code runs on every runtime, and Clang's only on LLVM's and Intel's. This spelling is
    # the one that Apple's Clang takes too.
    openmp = ["-Xclang", "-fopenmp"]
    has_runtime = any(any(libtorch.library_dir.glob(name)) for name in ("libomp*", "libiomp5*"))
    includes = system_includes(header_folders(libtorch))
    if has_runtime and not compiler.preprocess([*openmp, *includes], "#include <omp.h>").returncode:
        return [*flags, *openmp]
    say("Clang cannot use this torch's OpenMP, so at::parallel_for will use one thread. GCC can.")
    return flags
