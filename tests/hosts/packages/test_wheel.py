"""What the wheel gives a host where Python has no torch: paths, and the CMake package."""

import os
import shutil

import pytest

from support.manual import run_script, save_gnn, write_blocks
from support.processes import output_of, run

# Loads libtorch only once it runs, as Triton does.
LATE_PROGRAM = """
#include <dlfcn.h>
int main() { return ((int (*)())dlsym(dlopen("./build/libbackend.so", RTLD_NOW), "main"))(); }
"""
WITHOUT_US = """
add_library(code OBJECT gnn.cpp)
set_target_properties(code PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(code PUBLIC torch)
add_executable(plain)
target_link_libraries(plain PRIVATE code)
add_library(backend MODULE)
target_link_libraries(backend PRIVATE code)
add_executable(late late.cpp)
target_link_libraries(late PRIVATE ${CMAKE_DL_LIBS})
"""


@pytest.mark.parametrize(
    "version, suffix",
    [
        ("1.11.0", "torch1_11_oldabi"),
        ("2.5.1", "torch2_5"),
        ("2.7.1", "torch2_7"),
        ("2.10.0", "torch2_10"),
        ("2.16.0", "stable"),
    ],
)
def test_path_by_version_and_by_folder(bare_install, libtorch_folder, tmp_path, version, suffix):
    # With no headers near it, as in a .NET program's folder.
    headerless = tmp_path / "runtimes/linux-x64/native"
    headerless.parent.mkdir(parents=True)
    headerless.symlink_to(libtorch_folder(version))
    named = libtorch_folder(version), tmp_path, headerless / "libtorch_cpu.so"
    folders = [["--libtorch", each] for each in named]
    for options in [["--torch", version], *folders]:
        path = output_of(run(bare_install / "opwheel", "path", *options, OPWHEEL_CACHE=tmp_path))
        assert path.endswith(f"/opwheel/lib/libopwheel_cpu_{suffix}.so")


@pytest.fixture(scope="module")
def tools(bare_install, cache):
    libtorch = cache / "envs/upstream"
    return dict(LIBTORCH=libtorch, PATH=f"{bare_install}:{os.environ['PATH']}")


@pytest.fixture(scope="module")
def project(tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cmake")
    save_gnn(folder)
    write_blocks("cpp.md", folder)
    write_blocks("c-api.md", folder)
    (folder / "late.cpp").write_text(LATE_PROGRAM)
    with (folder / "CMakeLists.txt").open("a") as lists:
        lists.write(WITHOUT_US)
    strict_c = "-std=c99 -pedantic -Wall -Wextra -Werror"
    # conda's libtorch needs conda's libstdc++, which is newer than the compiler's.
    linking = "-Wl,--as-needed -Wl,--allow-shlib-undefined"
    flags = dict(CFLAGS=strict_c, LDFLAGS=linking, CMAKE_BUILD_PARALLEL_LEVEL=2)
    run_script(folder, "build.sh", **tools, **flags)
    return folder


def test_linking_the_target_is_enough(project):
    assert output_of(run("build/gnn", cwd=project)) == (project / "gnn.out").read_text().strip()
    assert "Unknown builtin op: torch_sparse::ptr2ind" in run("build/plain", cwd=project).stderr


@pytest.mark.parametrize("program", ["build/plain", "build/late"])
def test_ld_preload(project, tools, program):
    printed = run_script(project, "preload.sh", **tools, PROGRAM=program)
    assert list(map(float, printed.split())) == save_gnn(project).tolist()


def test_the_c_example(project):
    assert output_of(run(project / "build/nms")) == (project / "nms.out").read_text().strip()


def test_the_package_is_not_found_if_no_library_fits(tools, tmp_path):
    package = output_of(run("opwheel", "path", "--cmake", **tools))
    shutil.copytree(f"{package}/..", tmp_path / "opwheel")
    (tmp_path / "opwheel/lib/libopwheel_cpu_torch2_7.so").unlink()
    write_blocks("cpp.md", tmp_path)
    prefixes = f"-DCMAKE_PREFIX_PATH={tools['LIBTORCH']};{tmp_path / 'opwheel/cmake'}"
    result = run("cmake", "-S", tmp_path, "-B", tmp_path / "build", prefixes)
    assert result.returncode == 1
    assert "No opwheel library fits torch 2.7.1 (new C++ ABI)" in " ".join(result.stderr.split())
