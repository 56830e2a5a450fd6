"""`python tools/audit`, as the build runs it."""

import sys

from opwheel._library.catalog import installed_libraries
from support.paths import ROOT
from support.processes import failure_of, output_of, run


def audit(*arguments, cwd=None):
    return run(sys.executable, ROOT / "tools/audit", *arguments, cwd=cwd)


def test_the_installed_libraries_pass(tmp_path):
    libraries = installed_libraries()
    assert {each.binding for each in libraries} == {"stable", "pinned"}
    said = output_of(audit(*(each.path for each in libraries), cwd=tmp_path))
    assert said == "No fault in " + ", ".join(each.path.name for each in libraries)


def test_the_pinned_library_would_not_pass_for_the_stable_one(tmp_path):
    pinned = next(each.path for each in installed_libraries() if each.binding == "pinned")
    renamed = tmp_path / f"libopwheel_cpu_stable{pinned.suffix}"
    renamed.write_bytes(pinned.read_bytes())
    assert f"{renamed.name}: unstable symbol: " in failure_of(audit(renamed))


def test_each_fault_of_each_file_has_a_line(linux, macos, pack, tmp_path):
    library = macos.library(options=["-rpath", "/build"])
    wheel = pack(linux.library("torch2_7", options=["-z", "lazy"]))
    damaged = tmp_path / "opwheel-1.2.3-py3-none-win_amd64.whl"
    damaged.write_bytes(wheel.read_bytes()[:100])
    result = audit(library, wheel, damaged, linux.library(), "absent.so", cwd=tmp_path)
    assert failure_of(result).splitlines() == [
        f"{library.name}: search path: /build",
        f"{wheel.name}: opwheel/lib/libopwheel_cpu_torch2_7.so: loose binding: no BIND_NOW",
        f"{damaged.name}: unreadable: File is not a zip file",
        "absent.so: unreadable: [Errno 2] No such file or directory: 'absent.so'",
    ]


def test_complete(linux, pack):
    wheel = pack(linux.library())
    assert f"{wheel.name}: missing library: torch2_7\n" in failure_of(audit("--complete", wheel))
