"""What derives from tools/matrix.json and the version."""

import hashlib
import json

import pytest
import tomllib
from packaging.requirements import Requirement


def extras(tree, system="linux", machine="x86_64"):
    """What each asks for on that platform."""
    table = tomllib.loads(tree.read("pyproject.toml"))["project"]["optional-dependencies"]
    platform = dict(sys_platform=system, platform_machine=machine)
    return {
        name: [
            f"{each.name}{each.specifier}"
            for each in map(Requirement, lines)
            if not each.marker or each.marker.evaluate(platform)
        ]
        for name, lines in table.items()
    }


def rewritten_page(tree):
    tree.save_matrix()
    assert "docs/platforms.md" in tree.failure("matrix_outputs.py", "--check")
    tree.output("matrix_outputs.py")
    return tree.read("docs/platforms.md")


def test_the_derived_files_are_current(tree):
    assert tree.output("matrix_outputs.py") == ""


def test_x86_64_linux_and_windows_get_every_flavor_and_the_others_cpu(tree):
    flavors = {}
    for job in tree.jobs():
        flavors.setdefault(job["platform"], []).append(job["flavor"])
    every = {key: list(tree.matrix["flavors"]) for key in ("linux-x86_64", "windows-x86_64")}
    cpu = {platform: ["cpu"] for platform in ("linux-aarch64", "macos-arm64", "macos-x86_64")}
    assert flavors == every | cpu
    assert {job["flavor"] for job in tree.jobs("cpu")} == {"cpu"}


def test_a_new_flavor_is_one_row(tree):
    tree.matrix["flavors"]["cu991"] = dict(
        distribution="opwheel-cu991",
        cuda_major=99,
        toolkit="99.1",
        architectures=[90, 200],
        stable=True,
        pins=["2.10"],
    )
    page = rewritten_page(tree)
    assert "| `cu991` | CUDA 99 | 2.10 | 2.10 and later | 90, 200 |" in page
    rows = [line for line in page.splitlines() if "x86_64 | `cu991`" in line]
    assert [row.endswith("| **only configured** |") for row in rows] == [True, True]
    assert extras(tree)["cu991"] == [f"opwheel-cu991=={tree.version}"]
    assert [job["wheel"] for job in tree.jobs("cuda") if job["flavor"] == "cu991"] == [
        f"opwheel_cu991-{tree.version}-py3-none-{tag}.whl"
        for tag in ("manylinux_2_28_x86_64", "win_amd64")
    ]


def test_an_extra_asks_for_its_flavor_only_where_there_is_one(tree):
    assert extras(tree, "win32", "AMD64")["cu118"] == [f"opwheel-cu118=={tree.version}"]
    for platform in ("linux", "aarch64"), ("darwin", "x86_64"), ("darwin", "arm64"):
        assert extras(tree, *platform)["cu118"] == []


def test_a_dropped_flavor_leaves_the_extras(tree):
    before = extras(tree)
    dropped, _ = tree.matrix["flavors"].popitem()
    tree.matrix["support"] = []
    assert f"`{dropped}` |" not in rewritten_page(tree)
    assert before.keys() - extras(tree).keys() == {dropped}


def test_a_new_torch_is_not_claimed_to_be_tested(tree):
    tree.matrix["later_torches"].append("9.0")
    assert "| linux-x86_64 | `cpu` |  | 9.0 | **only configured** |" in rewritten_page(tree)


def test_the_first_claim_on_a_library_holds(tree):
    cell = dict(platform="macos-x86_64", flavors=["cpu"])
    tree.matrix["support"] = [
        dict(cell, pinned="1.12, 2.2 to 2.9", stable="2.10", done={"tested": "by hand"}),
        dict(cell, pinned="1.11 to 1.13", done={"only linked": ""}),
    ]
    assert [line for line in rewritten_page(tree).splitlines() if "| macos-x86_64" in line] == [
        "| macos-x86_64 | `cpu` | 1.12, 2.2 |  | **tested**: by hand |",
        "| macos-x86_64 | `cpu` | 1.11, 1.13 |  | **only linked** |",
        "| macos-x86_64 | `cpu` | 2.0, 2.1 |  | **only configured** |",
    ]


@pytest.mark.parametrize(
    "change, message",
    [
        (dict(done={"works": ""}), "'works' is none of: tested"),
        (dict(platform="macos-arm64", flavors=["cu118"]), "no wheel of cu118 for macos-arm64"),
        (dict(pins="2.7"), "unknown key 'pins'"),
        (dict(stable="all"), "'all' is not a torch version"),
    ],
)
def test_a_bad_claim_is_refused(tree, change, message):
    tree.matrix["support"][0].update(change)
    tree.save_matrix()
    assert message in tree.failure("matrix_outputs.py")


def test_a_file_that_has_lost_its_mark_is_named(tree):
    tree.replace("docs/platforms.md", "<!-- flavors:", "<!--")
    assert "docs/platforms.md has no place" in tree.failure("matrix_outputs.py", "--check")


def test_a_new_version_reaches_every_file(tree):
    tree.set_version("7.8.9")
    tree.output("matrix_outputs.py")
    for file in "pyproject.toml", "hosts/java/pom.xml", "docs/java.md", "docs/wheels.md":
        assert "7.8.9" in tree.read(file)
    assert tomllib.loads(tree.read("pyproject.toml"))["project"]["version"] == "7.8.9"
    assert extras(tree)["cu118"] == ["opwheel-cu118==7.8.9"]
    assert "opwheel-7.8.9-" in tree.printed("plan", "--tag", "v7.8.9")["cpu"]


def test_the_tag_must_be_the_version(tree):
    for tag in tree.version, f"v{tree.version}.1":
        assert f"The tag is {tag}, but" in tree.failure("release", "plan", "--tag", tag)
    tree.set_version("1.0rc1")
    assert "only on three numbers" in tree.failure("release", "plan", "--tag", "v1.0rc1")


def test_the_row_of_a_pin_has_each_wheel_that_pip_finds(tree, tmp_path, write_wheel):
    tags = {"linux-x86_64": "manylinux_2_28_x86_64", "macos-arm64": "macosx_14_0_arm64"}
    tree.matrix["platforms"] = {
        key: tree.matrix["platforms"][key] for key in (*tags, "macos-x86_64")
    }
    tree.save_matrix()
    wheels = {}
    for platform, tag in tags.items():
        wheel = write_wheel(tmp_path / f"torch-9.1.2-py3-none-{tag}.whl")
        wheels[platform] = dict(tag=tag, sha256=[hashlib.sha256(wheel.read_bytes()).hexdigest()])
    row = tree.output("pin_row.py", "9.1.2", PIP_NO_INDEX=1, PIP_FIND_LINKS=tmp_path)
    pin = dict(release="9.1.2", linux_x86_64_abis=["new"], wheels=wheels)
    assert json.loads(f"{{{row}}}") == {"9.1": pin}
    offline = dict(PIP_NO_INDEX=1, PIP_FIND_LINKS=tmp_path)
    row = tree.output("pin_row.py", "9.1.2", "--python", "3.12", **offline)
    assert json.loads(f"{{{row}}}") == {"9.1": dict(pin, python="3.12")}


@pytest.mark.parametrize(
    "name, status, message",
    [("99.1", 1, "from conda-forge, and needs micromamba"), ("11.3", 2, "no CUDA toolkit named")],
)
def test_any_later_toolkit_is_sought_on_conda_forge(tree, tmp_path, name, status, message):
    variables = dict(OPWHEEL_CACHE=tmp_path / "cache", MICROMAMBA=tmp_path / "absent")
    result = tree.run("sh", "tools/cuda_toolkit.sh", name, **variables)
    assert result.returncode == status
    assert message in result.stderr
