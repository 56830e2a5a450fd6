"""Compiles and links a user's library."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from .._base.errors import OpwheelError
from .._build.compiler import Compiler
from .._build.ninja import CommandFailed, Step, build_environment, run_steps
from .._build.torch_flags import (
    LIBRARY_SUFFIX,
    header_folders,
    language_flags,
    library_files,
    python_header_folder,
    system_includes,
    threading_flags,
)
from . import guard
from .cuda import Toolkit, nvcc_command
from .headers import assembler_files_in, may_have_assembly
from .plan import Plan
from .recipe import Source

LINKER_LISTING = "link.d"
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
        # In its direct mode ccache misses a header that shadows another, and with a base folder
        # it rewrites the paths that the compiler lists.
        self.environment = {**build_environment(), "CCACHE_NODIRECT": "1", "CCACHE_BASEDIR": ""}
        self.python_flags: list[str] = []
        self.link_command: list[str] = []

    def _run(self, steps: list[Step]) -> None:
        run_steps(steps, self.folder, self.recipe.task, self.recipe.verbose, self.environment)

    def ask(self, command: list[str], unset: Iterable[str] = ()) -> str:
        """All that it prints. If it fails, so will the build, with better words."""
        return os.fsdecode(
            subprocess.run(
                command,
                cwd=self.folder,
                env={name: self.environment[name] for name in self.environment.keys() - set(unset)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            ).stdout
        )

    def _python_flags(self, texts: list[bytes]) -> list[str]:
        python, headers = self.target.python, python_header_folder()
        if (headers / "Python.h").is_file() and (python or any(map(_USES_PYTHON.search, texts))):
            return [*system_includes([headers]), *(python.pybind_flags if python else [])]
        (self.folder / "no_python/torch").mkdir(parents=True)
        (self.folder / "no_python/torch/extension.h").write_text(_EXTENSION_H_WITHOUT_PYTHON)
        return ["-Ino_python"]

    @cached_property
    def torch_header_folders(self) -> list[Path]:
        python = self.target.python
        of_package = [python.torch_folder / "include"] if python else []
        return list(dict.fromkeys([*header_folders(self.libtorch), *of_package]))

    @cached_property
    def added_header_folders(self) -> list[Path]:
        of_cuda = self.toolkit.header_folders(self.libtorch) if self.toolkit else []
        return [*self.torch_header_folders, *of_cuda]

    @cached_property
    def _host_flags(self) -> list[str]:
        # Else GCC lists neither a precompiled header's parts, nor a link by its own name.
        listing = ["-fpch-deps", "-fno-canonical-system-headers"] * (not self.compiler.is_clang)
        return [*listing, *threading_flags(self.libtorch, self.compiler)]

    def compiler_for(self, is_cuda: bool, *rest: str) -> list[str]:
        shared = ["-O3", *language_flags(self.libtorch)]
        shared += system_includes(self.added_header_folders)
        shared += [f"-DTORCH_EXTENSION_NAME={self.recipe.identifier}"]
        shared += ["-DTORCH_API_INCLUDE_EXTENSION_H", *["-DCUDA_OP"] * self.target.with_cuda]
        shared += self.python_flags
        flags = self.plan.cuda_cflags if is_cuda else self.recipe.cflags
        of_user = [*(f"-I{each}" for each in self.plan.include_dirs(flags)), *flags.words]
        # Sections let the linker drop the Python calls that torch's headers leave in every object.
        sections = ["-ffunction-sections", "-fdata-sections"]
        if is_cuda and self.toolkit:
            words = [f"-Xcompiler={','.join(sections)}", *shared, *self.plan.architectures]
            words += [*of_user, "-x", "cu", *rest]
            command = nvcc_command(self.toolkit, self.compiler, words)
        else:
            command = [*self.compiler.command, "-fPIC", *sections, *shared]
            command += [*self._host_flags, *of_user, *rest]
        # That would keep the headers under -isystem off the list.
        return [word for word in command if word != "-MMD"]

    def _compile_step(self, source: Source, output: str) -> Step:
        command = self.compiler_for(source.is_cuda, "-MD", "-MF", f"{output}.d", str(source.path))
        # Under -flto, GCC drops all the assembler's flags if two objects differ in them.
        is_late = any(word.startswith("-flto") for word in command)
        if sys.platform == "linux" and not (source.is_cuda or self.compiler.is_clang or is_late):
            command.append(f"-Wa,--MD,{output}.as.d")
        return Step(output, [*command, "-c", "-o", output])

    @cached_property
    def names_in_assembly(self) -> set[str]:
        """Those after .incbin and .include."""
        names: set[str] = set()
        for source, text in self.plan.sources.items():
            said = self.ask(self.compiler_for(source.is_cuda, "-E", str(source.path)))
            # A file of plain assembly is not preprocessed, and prints nothing.
            names |= assembler_files_in(os.fsencode(said) or text)
        return names

    def compile(self, texts: list[bytes]) -> None:
        """`texts` are the sources and their local headers."""
        self.python_flags = self._python_flags(texts)
        for source, text in self.plan.sources.items():
            if source.text is not None:
                (self.folder / source.path).write_bytes(text)
        if may_have_assembly(texts) and self.names_in_assembly:
            # They do not see what the assembler reads.
            self.environment.update(CCACHE_DISABLE="1", SCCACHE_RECACHE="1")
        steps = list(map(self._compile_step, self.plan.sources, self.objects))
        if guard.IS_AVAILABLE:
            flags = guard.compile_flags(self.recipe.identifier, self.libtorch)
            steps.append(Step(guard.OBJECT, [*self.compiler.command, *flags]))
        try:
            self._run(steps)
        except CommandFailed as error:
            if self.python_flags == ["-Ino_python"] and any(map(_USES_PYTHON.search, texts)):
                hint = "pybind11 needs Python.h, which is not installed (python3-dev has it)."
                raise OpwheelError(f"{error}\n{hint}") from None
            raise
        for source, output in zip(self.plan.sources, self.objects):
            if not (self.folder / output).is_file():
                raise OpwheelError(f"Cannot {self.recipe.task}: {source.path} is not a C++ source")

    @cached_property
    def _listing_flags(self) -> list[str]:
        """GNU ld has this from 2.35 on. Without it, the flags tell what is linked."""
        said = self.ask([*self.compiler.command, *self.recipe.ldflags.words, "-Wl,--help"])
        return [f"-Wl,--dependency-file={LINKER_LISTING}"] * ("--dependency-file" in said)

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

    def _link(self, output: str, is_module: bool, *more: Path) -> None:
        names = ["torch_cpu", "c10", *["torch_cuda", "c10_cuda"] * self.target.with_cuda]
        libraries = [file for file in library_files(self.libtorch, *names) if file.exists()]
        words = [*self.compiler.command, "-shared", *self.objects, *guard.LINK_FLAGS]
        words += self._linker_flags(is_module)
        # torch_cpu stays even if nothing names it, since it brings the OpenMP runtime.
        kept = ["-Wl,--no-as-needed"] * (sys.platform == "linux")
        words += [*self.recipe.ldflags.words, *kept, *map(str, [*libraries, *more])]
        words += self.toolkit.link_flags() if self.toolkit else []
        command = [word for word in words if not _SETS_FLOAT_MODE.fullmatch(word)]
        command += _KEEPS_FLOAT_MODE
        self._run([Step(output, [*command, *self._listing_flags, "-o", output])])
        self.link_command = command

    def link(self) -> tuple[Path, str | None]:
        """Gives the library, and the name of the module in it if Python is to load one."""
        output, python = f"entry/lib{self.recipe.identifier}{LIBRARY_SUFFIX}", self.target.python
        library = self.folder / output
        # Only a linked file tells whether there is a module, whatever the compiler and its flags.
        self._link(output, True)
        content = library.read_bytes()
        modules = [name.decode() for name in _MODULE_ENTRY.findall(content)]
        module = None
        if python and modules:
            self._link(output, True, python.torch_folder / f"lib/libtorch_python{LIBRARY_SUFFIX}")
            module = min(modules, key=lambda name: name != self.recipe.identifier)
        elif modules:
            if not _REGISTERS_OPS.search(content):
                raise OpwheelError(
                    f"Cannot {self.recipe.task}: it defines only a Python module, which a host "
                    "without Python cannot use. Register its functions with TORCH_LIBRARY."
                )
            self._link(output, False)
        if not python and sys.platform == "linux":
            self._require_no_missing_symbol()
        if guard.IS_AVAILABLE:
            guard.install(library, self.recipe.task)
        return library, module

    def _require_no_missing_symbol(self) -> None:
        """A second link, since the real one leaves OpenMP's symbols to libtorch's runtime."""
        strict = [*self.link_command, "-Wl,-z,defs,--allow-shlib-undefined", "-o", "checked"]
        try:
            self._run([Step("checked", strict)])
        except CommandFailed as error:
            missing = sorted(set(_UNDEFINED_BESIDES_OPENMP.findall(error.output)))
            if missing:
                raise OpwheelError(
                    f"Cannot {self.recipe.task}: it needs symbols that neither it nor libtorch "
                    f"has, and a host has no Python: {', '.join(missing[:10])}"
                ) from None
