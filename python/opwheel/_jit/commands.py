"""Compiles and links a user's library."""

from __future__ import annotations

import re
import sys
import sysconfig
from pathlib import Path

from .._errors import OpwheelError
from .compiler import Compiler
from .cuda import Toolkit, nvcc_command
from .flags import Flags
from .headers import read_by_compiler
from .ninja import CommandFailed, Step, run_steps
from .plan import Plan
from .torch_flags import (
    LIBRARY_SUFFIX,
    header_folders,
    language_flags,
    library_files,
    system_includes,
    threading_flags,
)

_USES_PYTHON = re.compile(rb"PYBIND11_|pybind11|\bpy::|\bPyObject\b|Python\.h|torch/python\.h")
_MODULE_ENTRY = re.compile(rb"\0_?PyInit_(\w+)\0")
_REGISTERS_OPS = re.compile(
    rb"5torch7Library|RegisterOperators|registerOperator|aoti_torch_library"
)
_UNDEFINED_BESIDES_OPENMP = re.compile(
    r"undefined (?:reference to [`']|symbol: )(?!GOMP_|omp_|__kmpc_)([^'\n]+)"
)
# Stands in for <torch/extension.h>, which sources that use no Python include out of habit.
_EXTENSION_H_WITHOUT_PYTHON = "#pragma once\n" + "".join(
    f"#include <torch/{name}.h>\n" for name in ("all", "library", "script")
)
# With these, the linker adds code that sets the floating-point mode of whoever loads the library.
_SETS_FLOAT_MODE = re.compile(r"-Ofast|-ffast-math|-funsafe-math-optimizations|-mdaz-ftz|-mpc\d+")
# They cancel what a compiler's wrapper or a response file has put before them.
_KEEPS_FLOAT_MODE = ("-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations")


class Commands:
    def __init__(
        self, plan: Plan, compiler: Compiler, toolkit: Toolkit | None, folder: Path
    ) -> None:
        self.plan, self.compiler, self.toolkit, self.folder = plan, compiler, toolkit, folder
        self.recipe, self.target, self.libtorch = plan.recipe, plan.target, plan.target.libtorch
        self.objects = [f"{number}.o" for number in range(len(plan.sources))]

    def _run(self, steps: list[Step]) -> None:
        run_steps(steps, self.folder, self.recipe.task, self.recipe.verbose)

    def _python_flags(self, texts: list[bytes]) -> list[str]:
        python, headers = self.target.python, Path(sysconfig.get_path("include"))
        if (headers / "Python.h").is_file() and (python or any(map(_USES_PYTHON.search, texts))):
            return [*system_includes([headers]), *(python.pybind_flags if python else [])]
        (self.folder / "no_python/torch").mkdir(parents=True)
        (self.folder / "no_python/torch/extension.h").write_text(_EXTENSION_H_WITHOUT_PYTHON)
        return ["-Ino_python"]

    def _shared_flags(self) -> list[str]:
        folders = header_folders(self.libtorch)
        if self.target.python:
            folders.append(self.target.python.torch_folder / "include")
        if self.toolkit:
            folders += self.toolkit.header_folders(self.libtorch)
        flags = ["-O3", *language_flags(self.libtorch), *system_includes(folders)]
        flags += [f"-DTORCH_EXTENSION_NAME={self.recipe.identifier}"]
        return [*flags, "-DTORCH_API_INCLUDE_EXTENSION_H", *["-DCUDA_OP"] * self.target.with_cuda]

    def compile(self, texts: list[bytes]) -> set[Path]:
        """`texts` are the sources and their local headers. Gives the local files that it read."""
        python_flags = self._python_flags(texts)
        shared = [*self._shared_flags(), *python_flags]
        others = [Path(path) for flag, path in zip(shared, shared[1:]) if flag == "-isystem"]

        def of_user(flags: Flags) -> list[str]:
            return [*(f"-I{each}" for each in self.plan.include_dirs(flags)), *flags.words]

        # Sections let the linker drop the Python calls that torch's headers leave in every object.
        sections = ["-ffunction-sections", "-fdata-sections"]
        cxx = [*self.compiler.command, "-fPIC", *sections, *shared]
        cxx += [*threading_flags(self.libtorch, self.compiler), *of_user(self.recipe.cflags)]
        steps = []
        for source, output in zip(self.plan.sources, self.objects):
            if source.text is not None:
                (self.folder / source.path).write_bytes(self.plan.sources[source])
            rest = ["-MD", "-MF", f"{output}.d", "-c", str(source.path), "-o", output]
            command = [*cxx, *rest]
            if source.is_cuda and self.toolkit:
                flags = [f"-Xcompiler={','.join(sections)}", *shared, *self.plan.architectures]
                flags += [*of_user(self.plan.cuda_cflags), "-x", "cu", *rest]
                command = nvcc_command(self.toolkit, self.compiler, flags)
            steps.append(Step(output, command))
        try:
            self._run(steps)
        except CommandFailed as error:
            if python_flags == ["-Ino_python"] and any(map(_USES_PYTHON.search, texts)):
                hint = "pybind11 needs Python.h, which is not installed (python3-dev has it)."
                raise OpwheelError(f"{error}\n{hint}") from None
            raise
        for source, output in zip(self.plan.sources, self.objects):
            if not (self.folder / output).is_file():
                raise OpwheelError(f"Cannot {self.recipe.task}: {source.path} is not a C++ source")
        others += [self.folder, *self.compiler.header_folders()]
        others += [self.toolkit.home] if self.toolkit else []
        return read_by_compiler(self.folder, self.plan.folders, others)

    def _linker_flags(self, is_module: bool) -> list[str]:
        # C++ symbols stay inside, or two builds of one source would share their static variables.
        hidden = ["_Z*"] if is_module else ["_Z*", "PyInit_*"]
        if sys.platform == "darwin":
            flags = [f"-Wl,-unexported_symbol,_{pattern}" for pattern in hidden]
            return [*flags, "-Wl,-dead_strip", "-Wl,-undefined,dynamic_lookup"]
        # now: a missing symbol fails the load, not the first call. nodelete: torch keeps pointers.
        flags = ["-Wl,--gc-sections,-z,now,-z,nodelete"]
        if any("-version-script" in word for word in self.recipe.ldflags.words):
            return flags
        (self.folder / "exports.map").write_text(f"{{ local: {'; '.join(hidden)}; }};\n")
        return [*flags, "-Wl,--version-script=exports.map"]

    def _link(self, output: str, is_module: bool, *more: Path) -> list[str]:
        """Gives the command, less its output."""
        names = ["torch_cpu", "c10", *["torch_cuda", "c10_cuda"] * self.target.with_cuda]
        libraries = [file for file in library_files(self.libtorch, *names) if file.exists()]
        words = [*self.compiler.command, "-shared", *self.objects, *self._linker_flags(is_module)]
        # torch_cpu stays even if nothing names it, since it brings the OpenMP runtime.
        kept = ["-Wl,--no-as-needed"] * (sys.platform == "linux")
        words += [*self.recipe.ldflags.words, *kept, *map(str, [*libraries, *more])]
        words += self.toolkit.link_flags() if self.toolkit else []
        command = [word for word in words if not _SETS_FLOAT_MODE.fullmatch(word)]
        command += _KEEPS_FLOAT_MODE
        self._run([Step(output, [*command, "-o", output])])
        return command

    def link(self) -> tuple[Path, str | None]:
        """Gives the library, and the name of the module in it if Python is to load one."""
        output, python = f"entry/lib{self.recipe.identifier}{LIBRARY_SUFFIX}", self.target.python
        library = self.folder / output
        # Only a linked file tells whether there is a module, whatever the compiler and its flags.
        command = self._link(output, True)
        content = library.read_bytes()
        modules = [name.decode() for name in _MODULE_ENTRY.findall(content)]
        if python and modules:
            self._link(output, True, python.torch_folder / f"lib/libtorch_python{LIBRARY_SUFFIX}")
            return library, min(modules, key=lambda name: name != self.recipe.identifier)
        if modules:
            if not _REGISTERS_OPS.search(content):
                raise OpwheelError(
                    f"Cannot {self.recipe.task}: it defines only a Python module, which a host "
                    "without Python cannot use. Register its functions with TORCH_LIBRARY."
                )
            command = self._link(output, False)
        if not python and sys.platform == "linux":
            self._require_no_missing_symbol(command)
        return library, None

    def _require_no_missing_symbol(self, link: list[str]) -> None:
        """A second link, since the real one leaves OpenMP's symbols to libtorch's runtime."""
        strict = [*link, "-Wl,-z,defs,--allow-shlib-undefined", "-o", "checked"]
        try:
            self._run([Step("checked", strict)])
        except CommandFailed as error:
            missing = sorted(set(_UNDEFINED_BESIDES_OPENMP.findall(error.output)))
            if missing:
                raise OpwheelError(
                    f"Cannot {self.recipe.task}: it needs symbols that neither it nor libtorch "
                    f"has, and a host has no Python: {', '.join(missing[:10])}"
                ) from None
