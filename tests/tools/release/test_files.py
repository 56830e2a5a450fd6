"""A release's files: that all are there, their checksums, and the way back from an index."""

import json
import os
import shutil
import sys
import zipfile

import pytest
import yaml

from tools.host_packages.dotnet import RIDS
from tools.host_packages.natives import natives_in


def write_package(file, folders):
    with zipfile.ZipFile(file, "w") as archive:
        for folder in folders:
            archive.writestr(f"{folder}/libopwheel_cpu_stable", "")


@pytest.fixture
def dist(tree, write_wheel):
    folder, maven = tree.root / "dist", f"opwheel-djl-{tree.version}"
    for job in tree.jobs():
        write_wheel(folder / job["wheel"])
    for name in f"opwheel-{tree.version}.tar.gz", f"{maven}.pom", f"{maven}-sources.jar":
        (folder / name).write_text(name)
    write_package(folder / f"{maven}.jar", (f"org/opwheel/native/{each}" for each in RIDS))
    natives = (f"runtimes/{each}/native" for each in RIDS.values())
    write_package(folder / f"OpWheel.{tree.version}.nupkg", natives)
    written = tree.run(sys.executable, "tools", "drop_ins", "--output", folder)
    assert written.returncode == 0, written.stderr
    return folder


def test_sha256sum_reads_the_checksums_of_every_file(tree, dist):
    names = sorted(file.name for file in dist.iterdir())
    for _ in range(2):
        tree.output("release", "seal", dist)
    result = tree.run("env", "--chdir", dist, "sha256sum", "--check", "--strict", "SHA256SUMS")
    assert result.stdout.splitlines() == [f"{name}: OK" for name in names]


def test_each_flaw_of_a_release_is_named(tree, dist):
    unrepaired, large = (dist / job["wheel"] for job in tree.jobs()[:2])
    unrepaired.rename(dist / unrepaired.name.replace("manylinux_2_28", "linux"))
    os.truncate(large, 100_000_001)
    (jar,), (nuget,) = dist.glob("*[0-9].jar"), dist.glob("*.nupkg")
    write_package(jar, (f"org/opwheel/native/{each}" for each in RIDS if each != "macos-arm64"))
    nuget.write_text("cut short")
    (drop_in,) = dist.glob("torch_sparse-*.whl")
    drop_in.unlink()
    assert [line.strip() for line in tree.failure("release", "seal", dist).splitlines()[1:]] == [
        f"{unrepaired.name} is missing",
        f"{drop_in.name} is missing",
        f"opwheel-{tree.version}-py3-none-linux_x86_64.whl does not belong",
        f"{large.name} has 100000001 bytes, and PyPI takes 100000000",
        f"{nuget.name} is no archive",
        f"{jar.name} has no library for macos-arm64",
    ]
    assert not (dist / "SHA256SUMS").exists()


def test_the_drop_ins_are_released_and_never_go_to_an_index(tree, dist):
    tree.output("release", "seal", dist)
    jobs = yaml.safe_load(tree.read(".github/workflows/release.yml"))["jobs"]

    def settings(job, action):
        return [step["with"] for step in jobs[job]["steps"] if action in step.get("uses", "")]

    artifacts = {
        each["name"]: {file for path in each["path"].split() for file in tree.root.glob(path)}
        for each in settings("assemble", "upload-artifact")
    }
    for index in "testpypi", "pypi":
        (download,) = settings(index, "download-artifact")
        assert all(file.name.startswith("opwheel") for file in artifacts[download["name"]])
    (download,) = settings("github-release", "download-artifact")
    names = download["pattern"].strip("{}").split(",")
    assert len(artifacts["drop-ins"]) == 5
    assert set().union(*map(artifacts.get, names)) == set(dist.iterdir())


def test_an_index_must_serve_the_wheel_that_was_built(tree, dist, tmp_path, write_wheel):
    tree.output("release", "seal", dist)
    page, fetched = tmp_path / "index/opwheel", tmp_path / "fetched"
    page.mkdir(parents=True)
    names = [job["wheel"] for job in tree.jobs("cpu")]
    (page / "index.html").write_text("".join(f'<a href="{name}">{name}</a>' for name in names))
    for name in names:
        shutil.copy(dist / name, page)
    command = ["fetch", page.parent.as_uri(), dist / "SHA256SUMS", fetched, "--patience=0"]

    tree.output("release", *command, "--platform=macos-arm64")
    (wheel,) = fetched.iterdir()
    assert wheel.name.endswith("-macosx_11_0_arm64.whl")

    wheel.unlink()
    write_wheel(page / wheel.name, {"another": "build"})
    message = tree.failure("release", *command, "--platform=macos-arm64")
    assert "DO NOT MATCH THE HASHES" in message and f"does not serve {wheel.name}" in message
    assert "no wheel for beos" in tree.failure("release", *command, "--platform=beos")


@pytest.fixture
def chosen(tmp_path, write_wheel):
    """Of libraries such as "2.5-old", those that the hosts' packages take."""

    def choose(tag, libraries, has_onnxruntime=True):
        marked = 'opwheel-build-info:{"binding":"onnxruntime"}\0'
        files = {"opwheel/lib/libopwheel_cpu_onnxruntime": marked} if has_onnxruntime else {}
        for name in libraries.split():
            torch, abi = ("2.10", "new") if name == "stable" else name.split("-")
            info = dict(binding=name if name == "stable" else "pinned", torch=torch, abi=abi)
            files[f"opwheel/lib/libopwheel_cpu_{name}"] = f"opwheel-build-info:{json.dumps(info)}\0"
        natives = natives_in(write_wheel(tmp_path / f"opwheel-1-py3-none-{tag}.whl", files))
        (platform,) = {native.platform for native in natives}
        first, *others = (native.name.rpartition("_")[2] for native in natives)
        assert first == "onnxruntime"
        return platform, " ".join(others)

    return choose


def test_the_packages_take_the_hosts_pins_as_each_platform_has_them(chosen):
    old = "stable 1.11-old 2.5-old 2.7-new 2.10-new"
    new = old.replace("2.5-old", "2.5-new")
    assert chosen("manylinux_2_28_x86_64", f"{old} 2.5-new 2.6-old") == ("linux-x86_64", new)
    assert chosen("manylinux_2_28_aarch64", f"{old} 2.6-new") == ("linux-aarch64", old)
    all_new = old.replace("-old", "-new")
    assert chosen("win_amd64", all_new) == ("windows-x86_64", all_new)
    assert chosen("macosx_11_0_x86_64", "1.11-new 2.2-new") == ("macos-x86_64", "1.11-new")
    with pytest.raises(SystemExit, match=r"lacks the pin 2\.5-new"):
        chosen("manylinux_2_28_x86_64", old)
    with pytest.raises(SystemExit, match="lacks the library for onnxruntime"):
        chosen("win_amd64", all_new, has_onnxruntime=False)
