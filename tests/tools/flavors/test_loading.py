"""cu118 and cu130 in real builds of torch: the environments of noxfile.py.

newest is torch 2.16 for CUDA 13, dev is 2.10 for CUDA 12, and upstream is 2.7.1 without CUDA.
"""

import json
import os
import shutil

import pytest

import opwheel
from support.processes import UPSTREAM_PACKAGES, failure_of, output_of, run
from support.wheels import BareEnvironment, hosts_wheel, of_another_version

USE = f"""
import json, sys
sys.modules.update(dict.fromkeys({UPSTREAM_PACKAGES}))
import opwheel, torch
from opwheel import ops

opwheel.load()
src = torch.tensor([1.0, 5.0, 2.0], requires_grad=True)
largest = ops.scatter_max(src, torch.tensor([0, 0, 1]))[0]
largest.sum().backward()
assert (largest.tolist(), src.grad.tolist()) == ([5, 2], [0, 1, 1])
assert "_kernels.so" not in open("/proc/self/maps").read()
try:
    version = torch.ops.opwheel.cuda_version()
except RuntimeError as error:
    version = str(error)
print(json.dumps([opwheel.library_path().name, version]))
"""


@pytest.fixture(scope="module")
def installed(wheels, tmp_path_factory):
    return BareEnvironment(tmp_path_factory.mktemp("both")).install(hosts_wheel(), *wheels.values())


@pytest.fixture
def python_of(cache, installed):
    def start(environment, *arguments, **variables):
        variables = dict(dict(PYTHONPATH=installed.site_packages, OPWHEEL_NO_BUILD=1), **variables)
        return run(cache / "envs" / environment / "bin/python", *arguments, **variables)

    return start


@pytest.mark.parametrize(
    "environment, library, version, warning",
    [
        ("newest", "cu130_stable", 13000, None),
        ("dev", "cpu_stable", -1, "is built for CUDA 12.8, and needs cu128"),
        ("upstream", "cpu_torch2_7", -1, "is built without CUDA"),
    ],
)
def test_the_shim_loads_the_flavor_of_torch(python_of, environment, library, version, warning):
    result = python_of(environment, "-W", "always::UserWarning", "-c", USE)
    assert json.loads(output_of(result)) == [f"libopwheel_{library}.so", version]
    assert result.stderr.count("opwheel runs on the CPU only") == bool(warning)
    assert (warning or "") in result.stderr


@pytest.mark.parametrize(
    "environment, library, version",
    [("upstream", "cu118_torch2_7", 11080), ("dev", "cu130_torch2_10", 13000)],
)
def test_a_flavor_loads_beside_any_libtorch(python_of, installed, environment, library, version):
    path = installed.lib / f"libopwheel_{library}.so"
    result = python_of(environment, "-c", USE, OPWHEEL_LIBRARY=path)
    assert json.loads(output_of(result)) == [path.name, version]


def test_a_flavor_is_found_in_another_folder_than_opwheel(python_of, wheels, tmp_path):
    parts = dict(front=hosts_wheel(), flavor=wheels["cu130"])
    bare = [BareEnvironment(tmp_path / name).install(wheel) for name, wheel in parts.items()]
    path = os.pathsep.join(str(each.site_packages) for each in reversed(bare))
    report = output_of(python_of("newest", "-m", "opwheel", "doctor", "--json", PYTHONPATH=path))
    assert json.loads(report)["chosen"] == str(bare[1].lib / "libopwheel_cu130_stable.so")
    assert json.loads(report)["cuda"].startswith("cu130, built by nvcc 13.0.")


def test_a_flavor_of_another_version_is_not_loaded(python_of, wheels, tmp_path):
    other = of_another_version(wheels["cu130"], "0.0.9", tmp_path)
    bare = BareEnvironment(tmp_path / "bare").install(hosts_wheel(), other)
    code = USE + "assert 'cu130' not in open('/proc/self/maps').read()"
    result = python_of("newest", "-c", code, PYTHONPATH=bare.site_packages)
    assert json.loads(output_of(result)) == ["libopwheel_cpu_stable.so", -1]
    assert f"is from opwheel 0.0.9, but this is opwheel {opwheel.__version__}" in result.stderr
    for_host = bare.opwheel("path", "--torch", "2.10.0", "--flavor", "cu130")
    assert "is from opwheel 0.0.9" in failure_of(for_host)


def test_a_library_without_its_companion_runs_on_the_cpu_and_says_so(
    python_of, installed, tmp_path
):
    alone = shutil.copy(installed.lib / "libopwheel_cu118_torch2_7.so", tmp_path)
    _, error = json.loads(output_of(python_of("upstream", "-c", USE, OPWHEEL_LIBRARY=alone)))
    assert "libopwheel_cu118_kernels.so, which must lie beside the library" in error
    report = failure_of(python_of("upstream", "-m", "opwheel", "doctor", OPWHEEL_LIBRARY=alone))
    assert "needs libopwheel_cu118_kernels.so beside it, which cannot be read" in report


def test_the_doctor_finds_one_changed_byte_in_the_companion(python_of, installed, tmp_path):
    copy = shutil.copytree(installed.site_packages, tmp_path / "site-packages")
    companion = copy / "opwheel/lib/libopwheel_cu130_kernels.so"
    content = bytearray(companion.read_bytes())
    content[len(content) // 2] ^= 1
    companion.write_bytes(content)
    result = python_of("newest", "-m", "opwheel", "doctor", "--json", PYTHONPATH=copy)
    report = json.loads(result.stdout)
    assert result.returncode == 1
    assert report["chosen"].endswith("libopwheel_cpu_stable.so")
    assert f"{companion.name} beside it, which is damaged: its hash" in report["problem"]
    assert "--no-index" in report["problem"] and "opwheel-cu130==" in report["problem"]
    assert "UserWarning" not in result.stderr
