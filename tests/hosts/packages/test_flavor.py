"""Each host loads cu118, beside a libtorch 2.7.1 that has no CUDA. `make test-cuda` runs these."""

import shutil

import pytest
import torch

from support.processes import output_of, run
from support.wheels import BareEnvironment, flavor_wheels, hosts_wheel

from .wire import call, step, typed, value_of

NMS = typed("nms", torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 3]]), torch.tensor([1.0, 2]), 0.5)
COMPANION = "libopwheel_cu118_kernels.so"
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(flavor LANGUAGES C CXX)
find_package(opwheel REQUIRED)
add_executable(info info.c)
target_link_libraries(info PRIVATE opwheel::opwheel)
file(WRITE "${CMAKE_BINARY_DIR}/companion.txt" "${opwheel_COMPANION}")
"""
PROGRAM = """
#include <opwheel.h>
#include <stdio.h>
int main(void) { return puts(opwheel_build_info()) < 0 || opwheel_load_status() != OPWHEEL_OK; }
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    bare = BareEnvironment(tmp_path_factory.mktemp("cu118"))
    return bare.install(hosts_wheel(), flavor_wheels()["cu118"])


@pytest.mark.parametrize("hosts", ["java_on", "dotnet_on"])
def test_a_host_loads_a_flavor_by_its_path(request, installed, tmp_path, hosts):
    host = request.getfixturevalue(hosts)("2.7.1")
    chosen = output_of(installed.opwheel("path", "--torch", "2.7.1", "--flavor", "cu118"))
    steps = step("load", path=shutil.copy(chosen, tmp_path)), NMS, call("cuda_version")

    _, kept, lacking = host.take(*steps)
    assert value_of(kept)[0].tolist() == [1]
    assert f"{COMPANION}, which must lie beside the library" in host.message_of(lacking)

    shutil.copy(installed.lib / COMPANION, tmp_path)
    library, _, (version,) = host.values(*steps)
    assert (library["flavor"], library["gradients"], int(version)) == ("cu118", True, 11080)


def test_the_cmake_package_links_a_flavor(installed, cache, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "info.c").write_text(PROGRAM)
    prefixes = f"{cache}/envs/upstream;{output_of(installed.opwheel('path', '--cmake'))}"

    def configure(flavor):
        options = [f"-DCMAKE_PREFIX_PATH={prefixes}", f"-Dopwheel_FLAVOR={flavor}"]
        # conda's libtorch needs conda's libstdc++, which is newer than the compiler's.
        linking = "-Wl,--allow-shlib-undefined"
        return run("cmake", "-S", ".", "-B", "build", *options, cwd=tmp_path, LDFLAGS=linking)

    assert "in the flavor cu128" in " ".join(configure("cu128").stderr.split())
    output_of(configure("cu118"))
    output_of(run("cmake", "--build", tmp_path / "build"))
    assert '"flavor":"cu118"' in output_of(run(tmp_path / "build/info"))
    assert (tmp_path / "build/companion.txt").read_text() == str(installed.lib / COMPANION)
