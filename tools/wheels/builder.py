"""The steps from the sources to a wheel, in cibuildwheel's order."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opwheel._base.cache import key_of
from opwheel._base.errors import OpwheelError
from opwheel._version import __version__
from tools import emptied

from .config import Config, filled
from .progress import key_of_files, key_of_wheel, once
from .toolchain import toolchain_variables

_SOURCES = ("CMakeLists.txt", "LICENSE", "README.md", "cmake", "csrc", "pyproject.toml", "python")
_TESTS = ("tests/conftest.py", "tests/contract", "tests/support")
_UV = (sys.executable, "-m", "uv", "--quiet")


def _only_file(folder: Path, pattern: str = "*.whl") -> Path:
    files = list(folder.glob(pattern))
    if len(files) != 1:
        raise OpwheelError(f"{folder} should have one {pattern}, but has {len(files)}")
    return files[0]


def _line(*words: object) -> str:
    return shlex.join(map(str, words))


@dataclass(frozen=True)
class Builder:
    root: Path
    matrix: dict[str, Any]
    config: Config
    output: Path
    settings: dict[str, str]  # CMake's, which are also read from the environment
    tests: bool

    @property
    def _work(self) -> Path:
        return self.root / "build/wheels"

    def _run(self, command: str, cwd: Path | None = None, /, **variables: str) -> None:
        print(f"+ {command}", flush=True)
        environment = {**self.config.environment, **os.environ, **self.settings, **variables}
        if subprocess.run(command, shell=True, cwd=cwd or self.root, env=environment).returncode:
            raise OpwheelError(f"This failed: {command}\nThe next run resumes here.")

    def _step(self, name: str, step: str, key: str, take: Callable[[], None]) -> None:
        print(f"\n--> {name}: {step}", flush=True)
        if not once(self._work / name / f"{step}.done", key, take):
            print("Done before.", flush=True)

    def _key_of(self, *paths: str) -> str:
        return key_of(key_of_files(self.root / path for path in paths), repr(self.config))

    def _deliver(self, file: Path, replaced: str) -> None:
        """The output never has half a file, nor two of one distribution and platform."""
        self.output.mkdir(parents=True, exist_ok=True)
        partial = Path(shutil.copy(file, self.output / f".{file.name}"))
        for older in self.output.glob(replaced):
            older.unlink()
        print(f"Wrote {partial.rename(self.output / file.name)}", flush=True)

    def _package_of(self, flavor: str) -> Path:
        if flavor == "cpu":
            return self.root
        package = self._work / flavor / "project"
        self._run(_line("python", "tools/flavor_project.py", flavor, package))
        return package

    def _build(self, flavor: str, package: Path, built: Path, toolchain: dict[str, str]) -> None:
        self._run(filled(self.config.before_build, project=self.root, package=package))
        arguments = [x.replace("{project}", str(self.root)) for x in self.config.build_arguments]
        # The build folder is shared, and would remember the last wheel's.
        defines = {**self.settings, "OPWHEEL_FLAVOR": flavor, "OPWHEEL_CUDA_HOME": ""}
        self._run(
            _line("python", "-m", "build", package, "--wheel", "-o", emptied(built), *arguments),
            SKBUILD_CMAKE_DEFINE=";".join(f"{name}={value}" for name, value in defines.items()),
            **toolchain,
        )

    def _audit(self, wheel: Path) -> None:
        self._run(_line("python", "-m", "pip", "install", "-q", *self.config.audit_requires))
        self._run(filled(self.config.audit_command, project=self.root, wheel=wheel))

    def _test(self, wheel: Path, beside: list[Path]) -> None:
        with tempfile.TemporaryDirectory(prefix="opwheel-") as temporary:
            folder, venv = Path(temporary), Path(temporary, "venv")
            copy, *_ = (shutil.copy(each, folder) for each in (wheel, *beside))
            self._run(_line(*_UV, "venv", "--python", sys.executable, venv))
            requirements = [copy, *self.config.test_requires]
            self._run(_line(*_UV, "pip", "install", "--python", venv, *requirements))
            command = filled(self.config.test_command, project=self.root, wheel=copy)
            self._run(command, folder, PATH=f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def own_wheels(self) -> list[Path]:
        """opwheel's in the output, which the test of a flavor needs."""
        return sorted(self.output.glob(f"opwheel-{__version__}-*.whl"))

    def make_wheel(self, flavor: str) -> None:
        toolchain = toolchain_variables(self.matrix["flavors"][flavor].get("toolkit"))
        package = self._package_of(flavor)
        built, repaired = self._work / flavor / "built", self._work / flavor / "repaired"

        def build_and_repair() -> None:
            self._build(flavor, package, built, toolchain)
            places = {"wheel": _only_file(built), "dest_dir": emptied(repaired)}
            command = filled(self.config.repair_command, project=self.root, **places)
            self._run(filled(command, delocate_archs=platform.machine()), **toolchain)

        key = key_of(self._key_of(*_SOURCES, "tools"), self.settings, toolchain)
        if not list(repaired.glob("*.whl")):
            (self._work / flavor / "build.done").unlink(missing_ok=True)
        self._step(flavor, "build", key, build_and_repair)

        wheel = _only_file(repaired)
        key = key_of(key_of_wheel(wheel), self._key_of("tools/audit"))
        self._step(flavor, "audit", key, lambda: self._audit(wheel))
        if self.tests:
            beside = [] if flavor == "cpu" else self.own_wheels()
            # A run of a part must not count for the whole.
            options = os.environ.get("PYTEST_ADDOPTS")
            contents = [key_of_wheel(each) for each in (wheel, *beside)]
            key = key_of(contents, self._key_of(*_TESTS, "tools/check_wheel.py"), options)
            self._step(flavor, "test", key, lambda: self._test(wheel, beside))
        distribution, _, tags = wheel.name.split("-", 2)
        self._deliver(wheel, f"{distribution}-*-{tags}")

    def make_sdist(self) -> None:
        print("\n--> sdist", flush=True)
        built = emptied(self._work / "sdist")
        self._run(filled(self.config.before_build, project=self.root, package=self.root))
        self._run(_line("python", "-m", "build", "--sdist", "--no-isolation", "-o", built))
        self._deliver(_only_file(built, "*.tar.gz"), "opwheel-*.tar.gz")
