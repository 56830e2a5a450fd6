"""pip, with the flavors' wheels."""

import json

from support.processes import failure_of, output_of
from support.wheels import BareEnvironment, hosts_wheel


def files_in(folder):
    return {path for path in folder.rglob("*") if "__pycache__" not in path.parts}


def test_an_extra_adds_its_flavor(wheels, flavor, tmp_path):
    bare = BareEnvironment(tmp_path)
    # Stand-ins for opwheel's other requirements, as in an environment that has them.
    for name in "torch", "filelock", "ninja":
        record = bare.site_packages / f"{name}-99.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 99\n")
    folders = ["-f", hosts_wheel().parent, "-f", wheels[flavor].parent]
    bare.pip("install", *folders, f"opwheel[{flavor}]")
    listed = {each["name"] for each in json.loads(bare.pip("list", "--format=json"))}
    ours = {name.replace("_", "-") for name in listed if "opwheel" in name}
    assert ours == {"opwheel", f"opwheel-{flavor}"}


def test_flavors_install_side_by_side_and_uninstall_cleanly(wheels, tmp_path):
    bare = BareEnvironment(tmp_path)
    alone = files_in(bare.install(hosts_wheel()).site_packages)
    with_cu130 = files_in(bare.install(wheels["cu130"]).site_packages)
    bare.install(wheels["cu118"])
    for_cu118 = ["path", "--torch", "2.7.1", "--flavor", "cu118"]
    for_cu130 = ["path", "--torch", "2.10.0", "--flavor", "cu130"]
    assert output_of(bare.opwheel(*for_cu118)) == str(bare.lib / "libopwheel_cu118_torch2_7.so")
    assert output_of(bare.opwheel(*for_cu118[:3])) == str(bare.lib / "libopwheel_cpu_torch2_7.so")

    bare.pip("uninstall", "--yes", "opwheel-cu118")
    assert files_in(bare.site_packages) == with_cu130
    assert "cu118 is not installed" in failure_of(bare.opwheel(*for_cu118))
    assert output_of(bare.opwheel(*for_cu130)) == str(bare.lib / "libopwheel_cu130_torch2_10.so")
    bare.pip("uninstall", "--yes", "opwheel-cu130")
    assert files_in(bare.site_packages) == alone
