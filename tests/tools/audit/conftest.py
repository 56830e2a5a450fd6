"""Links tiny libraries for each system with Clang and LLD, and packs wheels of them."""

import itertools
import json
import zipfile
from functools import cache
from pathlib import Path

import pytest

from support.processes import output_of, run
from tools.audit.symbols import C_API

EXTENSIONS = {"linux": "so", "macos": "dylib", "windows": "dll"}
TARGETS = {"linux": "linux-gnu", "macos": "apple-macos11", "windows": "pc-windows-msvc"}
RUNTIME = {
    "linux": {"libc.so.6": ["malloc@GLIBC_2.17"]},
    "macos": {"/usr/lib/libSystem.B.dylib": ["malloc"]},
    "windows": {"api-ms-win-crt-heap-l1-1-0.dll": ["malloc"], "KERNEL32.dll": ["Sleep"]},
}
TORCH = {
    "linux": "libtorch_cpu.so",
    "macos": "@rpath/libtorch_cpu.dylib",
    "windows": "torch_cpu.dll",
}


def marked_info(role, flavor, changes):
    info = dict(version="1.2.3", flavor=flavor)
    if flavor != "cpu":
        info.update(nvcc="13.0.88", architectures=[120])
    if role == "kernels":
        return "opwheel-companion-info:" + json.dumps(info | changes)
    if role == "onnxruntime":
        return "opwheel-build-info:" + json.dumps(info | dict(binding=role) | changes)
    minor = role.removeprefix("torch").removesuffix("_oldabi").replace("_", ".")
    info.update(binding="pinned", torch=minor, abi="old" if "oldabi" in role else "new")
    if role == "stable":
        info.update(binding="stable", torch="2.10")
    return "opwheel-build-info:" + json.dumps(info | changes)


class Workshop:
    def __init__(self, root, system, machine="x86_64"):
        self.root, self.system, self.machine = root, system, machine
        self.torch = TORCH[system]
        self.folders = (root / str(number) for number in itertools.count())
        self.assemble, self.dependency = cache(self.assemble), cache(self.dependency)

    def folder(self):
        folder = next(self.folders)
        folder.mkdir()
        return folder

    def assemble(self, source):
        folder = self.folder()
        (folder / "a.s").write_text(source)
        target = f"--target={self.machine}-{TARGETS[self.system]}"
        output_of(run("clang", target, "-c", "a.s", cwd=folder))
        return folder / "a.o"

    def spelled(self, symbol):
        has_underscore = self.system == "macos" and symbol != "dyld_stub_binder"
        return f'"{"_" * has_underscore}{symbol}"'

    def link(self, name, exports, imports=(), inputs=(), options=(), source=""):
        """`name` is also what others will call it. The options override the usual ones."""
        lines = [".data", ".p2align 3", *(f".quad {each}" for each in map(self.spelled, imports))]
        lines += [f".globl {each}\n{each}: .quad 0" for each in map(self.spelled, exports)]
        file = self.folder() / Path(name).name
        usual = {
            "linux": ["gnu", "-shared", "-soname", name, "-z", "now", "-o", file],
            "macos": [
                *("darwin", "-dylib", "-install_name", name, "-arch", self.machine, "-o", file),
                *("-platform_version", "macos", "11.0", "11.0"),
            ],
            "windows": ["link", "/dll", "/noentry", f"/out:{file}"]
            + [f"/export:{each}" for each in exports],
        }[self.system]
        code = self.assemble("\n".join([*lines, source, ""]))
        output_of(run("lld", "-flavor", *usual, *options, code, *inputs))
        return file

    def dependency(self, name, symbols):
        """A file to link to. A symbol may have a version, as in malloc@GLIBC_2.17."""
        options = []
        if self.system == "linux" and "@" in symbols[0]:
            script = self.folder() / "versions.map"
            pairs = [each.split("@") for each in symbols]
            script.write_text("".join(f"{version} {{ {name}; }};" for name, version in pairs))
            options = ["--version-script", script]
        file = self.link(name, [self.unversioned(each) for each in symbols], options=options)
        return file.with_suffix(".lib") if self.system == "windows" else file

    def unversioned(self, symbol):
        return symbol.partition("@")[0] if self.system == "linux" else symbol

    def library(
        self,
        role="stable",
        flavor="cpu",
        *,
        info=(),
        needs=(),
        unresolved=(),
        exports=None,
        options=(),
        source="",
    ):
        """A good one, but for the keyword arguments. `needs` has symbols by their library."""
        entry = dict(kernels="opwheel_cuda_kernels", onnxruntime="RegisterCustomOps").get(role)
        usual = {} if entry else {self.torch: ["aoti_torch_get_dim", "torch_parallel_for"]}
        needs = RUNTIME[self.system] | usual | dict(needs)
        if info is not None:
            source = f".asciz {json.dumps(marked_info(role, flavor, dict(info)))}\n{source}"
        name = f"libopwheel_{flavor}_{role}.{EXTENSIONS[self.system]}"
        return self.link(
            "@rpath/" * (self.system == "macos") + name,
            exports or ([entry] if entry else sorted(C_API)),
            [*(self.unversioned(x) for symbols in needs.values() for x in symbols), *unresolved],
            [self.dependency(each, tuple(symbols)) for each, symbols in needs.items()],
            options,
            source,
        )


@pytest.fixture(scope="session")
def workshops(tmp_path_factory):
    @cache
    def workshop(system, machine="x86_64"):
        return Workshop(tmp_path_factory.mktemp(system), system, machine)

    return workshop


@pytest.fixture(params=EXTENSIONS)
def shop(request, workshops):
    return workshops(request.param)


@pytest.fixture
def linux(workshops):
    return workshops("linux")


@pytest.fixture
def macos(workshops):
    return workshops("macos")


@pytest.fixture
def windows(workshops):
    return workshops("windows")


@pytest.fixture
def pack(tmp_path):
    def wheel(
        *libraries,
        distribution="opwheel",
        version="1.2.3",
        python="py3-none",
        platform="manylinux_2_28_x86_64",
        requires=(),
        files=(),
    ):
        name = distribution.replace("-", "_")
        metadata = [f"Name: {distribution}", f"Version: {version}"]
        metadata += [f"Requires-Dist: {each}" for each in requires]
        tags = [f"Tag: {python}-{each}" for each in platform.split(".")]
        members = {f"opwheel/lib/{each.name}": each.read_bytes() for each in libraries}
        members[f"{name}-{version}.dist-info/METADATA"] = "\n".join(metadata)
        members[f"{name}-{version}.dist-info/WHEEL"] = "\n".join(tags)
        path = tmp_path / f"{name}-{version}-{python}-{platform}.whl"
        with zipfile.ZipFile(path, "w") as archive:
            for member, content in (members | dict(files)).items():
                archive.writestr(member, content)
        return path

    return wheel
