"""These tests need no torch, but the `wheels` environment on PATH, and --confcutdir."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from wheel.wheelfile import WheelFile

from support.no_skips import pytest_runtest_makereport  # noqa: F401
from support.paths import ROOT

FOLDERS = (".github", "docs", "python", "tools")
FILES = ("LICENSE", "README.md", "hosts/java/pom.xml", "pyproject.toml")

# The tools take the version and the matrix's helpers from the sources.
sys.path.insert(0, str(ROOT / "python"))


class Tree:
    """A copy of the repository, as far as the tools read it."""

    def __init__(self, root):
        self.root = root
        for folder in FOLDERS:
            shutil.copytree(ROOT / folder, root / folder)
        for file in FILES:
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / file, root / file)
        self.matrix = json.loads(self.read("tools/matrix.json"))
        self.version = self.read("python/opwheel/_version.py").split('"')[1]

    def read(self, file):
        return (self.root / file).read_text()

    def replace(self, file, old, new):
        assert old in self.read(file)
        (self.root / file).write_text(self.read(file).replace(old, new))

    def save_matrix(self):
        (self.root / "tools/matrix.json").write_text(json.dumps(self.matrix))

    def set_version(self, version):
        self.replace("python/opwheel/_version.py", self.version, version)
        shutil.rmtree(self.root / "python/opwheel/__pycache__", ignore_errors=True)

    def run(self, *command, **variables):
        words, variables = list(map(str, command)), {k: str(v) for k, v in variables.items()}
        environment = {**os.environ, **variables}
        return subprocess.run(words, cwd=self.root, env=environment, capture_output=True, text=True)

    def _tool(self, name, arguments, variables):
        tool = [f"tools/{name}"] if name.endswith(".py") else ["tools", name]
        # Without site-packages, since a workflow installs nothing for them.
        return self.run(sys.executable, "-S", *tool, *arguments, **variables)

    def output(self, name, *arguments, **variables):
        result = self._tool(name, arguments, variables)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def failure(self, name, *arguments, **variables):
        result = self._tool(name, arguments, variables)
        assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
        return result.stderr

    def printed(self, *arguments, **variables):
        """What a release command gives to GITHUB_ENV or GITHUB_OUTPUT."""
        lines = self.output("release", *arguments, **variables).splitlines()
        return dict(line.split("=", 1) for line in lines)

    def jobs(self, *kinds):
        plan = self.printed("plan")
        return [job for kind in kinds or plan for job in json.loads(plan[kind])]


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "tree")


@pytest.fixture
def write_wheel():
    """A wheel that pip accepts, with any further files."""

    def write(file, files=(), metadata=None):
        name, version = file.name.split("-")[:2]
        file.parent.mkdir(parents=True, exist_ok=True)
        with WheelFile(file, "w") as archive:
            info = f"{name}-{version}.dist-info"
            plain = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            archive.writestr(f"{info}/METADATA", metadata or plain)
            tag = file.stem.split("-", 2)[2]
            archive.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
            for path, content in dict(files).items():
                archive.writestr(path, content)
        return file

    return write
