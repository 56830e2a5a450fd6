"""A release's files: that all are there, their checksums, and the way back from an index."""

import json
import os
import shutil
import sys
import tarfile
import zipfile

import pytest
import tomllib
import yaml
from packaging.metadata import Metadata
from scikit_build_core._vendor.pyproject_metadata import StandardMetadata
from wheel.wheelfile import WheelFile

from tools.host_packages.dotnet import RIDS
from tools.host_packages.natives import natives_in


def write_package(file, folders, flavor="cpu"):
    with zipfile.ZipFile(file, "w") as archive:
        for folder in folders:
            archive.writestr(f"{folder}/libopwheel_{flavor}_stable", "")


def metadata_of(tree):
    """As the build backend writes it."""
    project = tomllib.loads(tree.read("pyproject.toml"))
    return str(StandardMetadata.from_pyproject(project, tree.root).as_rfc822())


def write_sdist(tree):
    with tarfile.open(tree.root / f"dist/opwheel-{tree.version}.tar.gz", "w:gz") as archive:
        archive.add(tree.root / "pyproject.toml", f"opwheel-{tree.version}/pyproject.toml")


@pytest.fixture
def assemble(tree, write_wheel):
    """A release's folder, less the builds that failed."""

    def write(failed=()):
        folder, maven, platforms = tree.root / "dist", f"opwheel-djl-{tree.version}", {}
        for job in tree.jobs():
            if (job["flavor"], job["platform"]) not in failed:
                platforms.setdefault(job["flavor"], []).append(job["platform"])
                own = metadata_of(tree) if job["flavor"] == "cpu" else None
                write_wheel(folder / job["wheel"], {"opwheel/lib/library": job["wheel"]}, own)
        for end in ".pom", "-sources.jar", "-javadoc.jar":
            (folder / f"{maven}{end}").write_text(end)
        for flavor, built in platforms.items():
            jar, nuget = ("", "") if flavor == "cpu" else (f"-{flavor}", f".Cu{flavor[2:]}")
            natives = (f"org/opwheel/native/{each}" for each in built)
            write_package(folder / f"{maven}{jar}.jar", natives, flavor)
            natives = (f"runtimes/{RIDS[each]}/native" for each in built)
            write_package(folder / f"OpWheel{nuget}.{tree.version}.nupkg", natives, flavor)
        write_sdist(tree)
        written = tree.run(sys.executable, "tools", "drop_ins", "--output", folder)
        assert written.returncode == 0, written.stderr
        return folder

    return write


@pytest.fixture
def dist(assemble):
    return assemble()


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
    jar, nuget = dist / f"opwheel-djl-{tree.version}.jar", dist / f"OpWheel.{tree.version}.nupkg"
    flavor_jar = jar.with_stem(f"{jar.stem}-cu118")
    write_package(flavor_jar, ["org/opwheel/native/linux-x86_64"], "cu118")
    (dist / f"OpWheel.Cu130.{tree.version}.nupkg").unlink()
    write_package(jar, (f"org/opwheel/native/{each}" for each in RIDS if each != "macos-arm64"))
    nuget.write_text("cut short")
    (drop_in,) = dist.glob("torch_sparse-*.whl")
    drop_in.unlink()
    assert [line.strip() for line in tree.failure("release", "seal", dist).splitlines()[1:]] == [
        f"OpWheel.Cu130.{tree.version}.nupkg is missing",
        f"{unrepaired.name} is missing",
        f"{drop_in.name} is missing",
        f"opwheel-{tree.version}-py3-none-linux_x86_64.whl does not belong",
        f"{nuget.name} is no archive",
        f"{large.name} has 100000001 bytes, and PyPI takes 100000000",
        f"{flavor_jar.name} has no library for windows-x86_64",
        f"{jar.name} has no library for macos-arm64",
    ]
    assert not (dist / "SHA256SUMS").exists()


def test_a_whole_release_is_not_trimmed(tree, dist):
    before = {file: file.read_bytes() for file in [*dist.iterdir(), tree.root / "pyproject.toml"]}
    tree.output("release", "trim", dist)
    assert {file: file.read_bytes() for file in before} == before
    assert tree.output("release", "seal", dist) == "This release has every CUDA flavor.\n"


FAILED = [("cu113", "linux-x86_64"), ("cu113", "windows-x86_64"), ("cu128", "windows-x86_64")]


def flavors_asked(metadata, system, machine):
    parsed, where = (
        Metadata.from_email(metadata),
        dict(sys_platform=system, platform_machine=machine),
    )
    return {
        extra: [
            each.name
            for each in parsed.requires_dist
            if each.name.startswith("opwheel") and each.marker.evaluate({**where, "extra": extra})
        ]
        for extra in parsed.provides_extra
        if extra.startswith("cu")
    }


def test_a_release_goes_out_without_the_flavors_that_failed(tree, assemble):
    dist = assemble(FAILED)
    own = [dist / job["wheel"] for job in tree.jobs("cpu")]
    refusal = tree.failure("release", "seal", dist)
    assert refusal.count("has an extra that names a missing wheel") == len(own) + 1

    tree.output("release", "trim", dist)
    write_sdist(tree)
    notes = tree.output("release", "seal", dist).splitlines()
    assert sorted(x for x in notes if x[:1] == "-") == [f"- `{x}` on {y}" for x, y in FAILED]

    texts = set()
    for file in own:
        # It checks each file against RECORD.
        with WheelFile(file) as wheel:
            assert wheel.read("opwheel/lib/library") == file.name.encode()
            texts.add(wheel.read(f"opwheel-{tree.version}.dist-info/METADATA").decode())
    (of_wheels,) = texts
    left = {name: [f"opwheel-{name}"] for name in ("cu118", "cu128", "cu130")}
    for text in of_wheels, metadata_of(tree):
        assert flavors_asked(text, "linux", "x86_64") == left
        assert flavors_asked(text, "win32", "AMD64") == {**left, "cu128": []}
        assert flavors_asked(text, "darwin", "x86_64") == {name: [] for name in left}
        assert "Provides-Extra: onnx" in text and text.endswith(tree.read("README.md"))


def test_only_the_wheels_that_were_released_are_fetched(tree, assemble, tmp_path):
    dist = assemble([*FAILED, ("cu118", "windows-x86_64")])
    tree.output("release", "trim", dist)
    write_sdist(tree)
    tree.output("release", "seal", dist)
    wheels = list(dist.glob("*-win_amd64.whl"))
    for wheel in wheels:
        page = tmp_path / "index" / wheel.name.partition("-")[0].replace("_", "-") / "index.html"
        page.parent.mkdir(parents=True)
        page.write_text(f'<a href="{wheel.as_uri()}">{wheel.name}</a>')
    index, fetched = (tmp_path / "index").as_uri(), tmp_path / "fetched"
    options = "--patience=0", "--platform=windows-x86_64"
    tree.output("release", "fetch", index, dist / "SHA256SUMS", fetched, *options)
    assert sorted(x.name.partition("-")[0] for x in fetched.iterdir()) == [
        "opwheel",
        "opwheel_cu130",
    ]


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
    download, _ = settings("github-release", "download-artifact")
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
