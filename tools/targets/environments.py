"""The targets env-NAME. An environment is made anew only when its recipe changes."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import nox

from tools import ROOT

from .settings import CACHE, run, target

_TEST, _ONNX = "-rtools/requirements-test.txt", "-rtools/requirements-onnx.txt"
_GEOMETRIC = "-rtools/requirements-geometric.txt"


@dataclass(frozen=True)
class Environment:
    name: str  # of its folder, and of its builds' under build/
    conda: str = ""  # packages from conda-forge; without any, it is a venv
    pip: str = ""
    # Through the cache from which the wheels' tests take the same torch.
    uv: str = ""
    # Into its subfolder `upstream`, for the few tests that put that on their path.
    apart: str = ""

    @property
    def folder(self) -> Path:
        return CACHE / "envs" / self.name

    @property
    def bin(self) -> Path:
        return self.folder / "bin"

    @property
    def python(self) -> Path:
        return self.bin / "python"

    @property
    def within(self) -> dict[str, object]:
        """For builds. With the base folder, ccache serves every checkout from the same entries."""
        path = f"{self.bin}{os.pathsep}{os.environ['PATH']}"
        return {"PATH": path, "CCACHE_BASEDIR": ROOT, "CCACHE_SLOPPINESS": "locale"}

    @property
    def recipe(self) -> str:
        return "\n".join(
            [repr(self), *map(_requirements, re.findall(r"-r\S+/(\S+)", f"{self.pip} {self.uv}"))]
        )

    def _runs(self) -> bool:
        """A venv breaks when the Python that made it goes."""
        return self.python.exists() and subprocess.call([self.python, "-c", "import pip"]) == 0

    def make(self, session: nox.Session) -> None:
        stamp = self.folder / ".recipe"
        made = stamp.read_text() if stamp.is_file() else ""
        if made == self.recipe and (self.conda or self._runs()):
            return
        stamp.unlink(missing_ok=True)
        # Where only pip's part has changed, conda's stays.
        if self.conda and f"conda={self.conda!r}" not in made:
            if not shutil.which(os.environ["MICROMAMBA"]):
                session.error(
                    f"The {self.name} environment is from conda-forge: it needs micromamba"
                )
            shutil.rmtree(self.folder, ignore_errors=True)
            create = [os.environ["MICROMAMBA"], "create", "--yes", "--quiet", "--override-channels"]
            create += ["--channel", "conda-forge", "--prefix", str(self.folder)]
            run(session, [*create, *self.conda.split()])
        elif not self.conda and not self._runs():
            python = os.environ.get("PYTHON", sys.executable)
            run(session, [python, "-m", "venv", "--clear", self.folder])
        # Few of the modules are ever imported, so none is compiled beforehand.
        install = [self.python, "-m", "pip", "install", "--no-compile"]
        if self.pip:
            run(session, [*install, *self.pip.split()])
        if self.uv:
            options = ["--cache-dir", CACHE / "uv", "--python", self.python]
            run(session, [self.bin / "uv", "pip", "install", *options, *self.uv.split()])
        if self.apart:
            options = ["--upgrade", "--no-deps", "--target", self.folder / "upstream"]
            run(session, [*install, *options, *self.apart.split()])
        stamp.write_text(self.recipe)


def _requirements(name: str) -> str:
    """With the files that it includes."""
    text = (ROOT / "tools" / name).read_text()
    return "".join([text, *map(_requirements, re.findall(r"^-r (.*)", text, re.MULTILINE))])


DEV = Environment("dev", pip="-rtools/requirements-dev.txt", apart="torch_geometric==2.6.*")
NEWEST = Environment(
    "newest",
    pip="uv",
    uv=f"torch==2.16.0 {_TEST} {_ONNX} {_GEOMETRIC}",
    apart="torchvision==0.29.* pillow torchaudio==2.11.1",
)
OLDEST = Environment("oldest", conda="python=3.9 pip", pip=f"torch==1.12.1 numpy<2 {_TEST}")
UPSTREAM = Environment(
    "upstream",
    conda="python=3.11 pip pytorch=2.7.1=cpu* torchvision pytorch_scatter pytorch_sparse "
    "pytorch_cluster pytorch_spline_conv pyg-lib",
    pip=f"vesin==0.7.* {_TEST} {_ONNX} {_GEOMETRIC}",
    # The benchmark's further peers.
    apart="pykdtree==1.4.* faiss-cpu==1.16.* fpsample==1.0.* powerboxes==0.3.* threadpoolctl==3.*",
)
DETECTION = Environment(
    "detection",
    conda="python=3.12 pip detectron2=0.6=cpu* pytorch=2.10=cpu*",
    pip=f"transformers==5.27.* requests {_TEST}",
    apart="transformers==4.46.3 tokenizers==0.20.* huggingface-hub==0.36.*",
)
# conda-forge's torchaudio has no native ops.
AUDIO = Environment("audio", pip="uv", uv=f"torch==2.7.1 torchaudio==2.7.1 {_TEST}")
TEXT = Environment(
    "text",
    conda="python=3.11 pip torchtext=0.18.0 pytorch=2.6=cpu*",
    pip=f"huggingface-hub {_TEST}",
)
# The C header, and the oldest runtime that the op library serves. Its Python is UPSTREAM's.
ONNXRUNTIME = Environment(
    "onnxruntime",
    conda="python=3.11 pip onnxruntime-cpp=*=*cpu",
    apart="onnxruntime==1.17.0 numpy==1.26.* ml_dtypes==0.5.*",
)
# Its unicodedata has the version that the tokenizers' tables are pinned to.
UNICODE = Environment("unicode", conda="python=3.14")
WHEELS = Environment(
    "wheels", conda="python=3.11 pip actionlint shellcheck", pip="-rtools/requirements-wheels.txt"
)
CROSS = Environment("cross", pip="-rtools/requirements-cross.txt")
DROP_INS = Environment("drop-ins", pip="-rtools/requirements-drop-ins.txt")
# For the torches that have no wheel for a later one.
OLD_PYTHON = Environment("old-python", conda="python=3.10")
DOTNET = Environment("dotnet", conda="dotnet-sdk=8")

WITH_TORCH = DEV, NEWEST, OLDEST, UPSTREAM, AUDIO, TEXT
ALL = *WITH_TORCH, DETECTION, ONNXRUNTIME, UNICODE, WHEELS, CROSS, DROP_INS, OLD_PYTHON, DOTNET

for _each in ALL:
    target(name=f"env-{_each.name}")(lambda session, each=_each: each.make(session))  # type: ignore[misc]

# uv is to take the Pythons that are here, and fetch none.
WITH_WHEEL_TOOLS = {
    "PATH": os.pathsep.join([str(WHEELS.bin), os.environ["PATH"], str(OLD_PYTHON.bin)]),
    "CCACHE_BASEDIR": ROOT,
    "UV_CACHE_DIR": CACHE / "uv",
    "UV_PYTHON_DOWNLOADS": "never",
    "PIP_ROOT_USER_ACTION": "ignore",
}
# The SDK is to call nobody, and to leave no server running.
WITH_DOTNET = {
    "PATH": os.pathsep.join([str(DOTNET.folder / "lib/dotnet"), str(DEV.bin), os.environ["PATH"]]),
    "DOTNET_ROOT": DOTNET.folder / "lib/dotnet",
    "DOTNET_CLI_TELEMETRY_OPTOUT": 1,
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": 1,
    "DOTNET_NOLOGO": 1,
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": 0,
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": 1,
    "MSBUILDDISABLENODEREUSE": 1,
    "UseSharedCompilation": "false",
}
