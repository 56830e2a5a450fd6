"""The rules for a wheel, and those that its tag sets for its libraries."""

import pytest

import tools.audit.wheel
from tools.audit.completeness import MATRIX, listed_roles
from tools.audit.files import audit_file

STABLE = "opwheel/lib/libopwheel_cpu_stable"
ARCHITECTURES = dict(architectures=MATRIX["flavors"]["cu113"]["architectures"])


def faults(wheel, complete=False):
    return [line.removeprefix(f"{wheel.name}: ") for line in audit_file(wheel, complete)]


@pytest.fixture(scope="module")
def stable(workshops):
    return workshops("linux").library()


@pytest.fixture(scope="module")
def cu130(workshops):
    return [workshops("linux").library(role, "cu130") for role in ("stable", "kernels")]


@pytest.mark.parametrize(
    ("system", "machine", "tag", "other_tag"),
    [
        ("linux", "x86_64", "manylinux_2_28_x86_64", "manylinux_2_28_aarch64"),
        ("linux", "aarch64", "manylinux_2_28_aarch64", "linux_x86_64"),
        ("macos", "arm64", "macosx_11_0_arm64", "macosx_11_0_x86_64"),
        ("macos", "x86_64", "macosx_12_0_x86_64", "win_amd64"),
        ("windows", "x86_64", "win_amd64", "linux_x86_64"),
    ],
)
def test_the_platform_is_that_of_the_tag(workshops, pack, system, machine, tag, other_tag):
    library = workshops(system, machine).library()
    good = pack(library, platform=tag, requires=["torch"], files={"opwheel/__init__.py": ""})
    assert faults(good) == []
    assert faults(pack(library, platform=f"{tag}.{other_tag}")) == [
        f"{STABLE}{library.suffix}: wrong platform for {other_tag}: {system}-{machine}"
    ]


def test_windows_on_arm_is_not_amd64(workshops, pack):
    wheel = pack(workshops("windows", "aarch64").library(), platform="win_amd64")
    assert faults(wheel) == [f"{STABLE}.dll: wrong platform for win_amd64: windows-arm64"]


def test_symbol_versions(linux, pack):
    allowed = ["CXXABI_1.3.11", "GCC_7.0.0", "GLIBCXX_3.4.24", "GLIBCXX_3.4.9", "GLIBC_2.28"]
    refused = [
        "CXXABI_1.3.12",
        "GCC_12.0.0",
        "GLIBCXX_3.4.25",
        "GLIBC_2.29",
        "GLIBC_PRIVATE",
        "Z_1",
    ]
    symbols = [f"f{index}@{version}" for index, version in enumerate(allowed + refused)]
    library = linux.library(needs={"libstdc++.so.6": symbols})
    assert faults(pack(library)) == [
        f"{STABLE}.so: too new for manylinux_2_28_x86_64: {version}" for version in refused
    ]
    assert faults(pack(library, platform="linux_x86_64")) == []


def test_a_part_of_libstdcxx_that_is_taken_from_torch(linux, pack):
    symbol = "_ZSt28__throw_bad_array_new_lengthv"
    library = linux.library(needs={linux.torch: [symbol]}, source=".weak hook\n.quad hook")
    assert faults(pack(library)) == [
        f"{STABLE}.so: unversioned symbol (link -lstdc++ before torch): {symbol}"
    ]
    assert faults(pack(library, platform="linux_x86_64")) == []


# LLD records a version before 10.14 in an older load command.
@pytest.mark.parametrize(("oldest", "tag"), [("11.3", "11_0"), ("10.13", "10_9")])
def test_the_oldest_macos(macos, pack, oldest, tag):
    library = macos.library(options=["-platform_version", "macos", oldest, "14.0"])
    assert faults(pack(library, platform=f"macosx_{tag}_x86_64")) == [
        f"{STABLE}.dylib: too new for macosx_{tag}_x86_64: macOS_{oldest}"
    ]
    assert faults(pack(library, platform=f"macosx_{oldest.replace('.', '_')}_x86_64")) == []


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (dict(python="cp311-cp311"), "tied to a Python: cp311-cp311"),
        (dict(platform="any"), "unknown platform tag: any"),
        (dict(platform="manylinux_2_34_x86_64"), "unknown platform tag: manylinux_2_34_x86_64"),
        (dict(distribution="other"), "wheel name: is not that of a distribution in the matrix"),
        (dict(version="1.2.4"), f"{STABLE}.so: build info: has version 1.2.3, not 1.2.4"),
        (dict(files={"opwheel.libs/order": ""}), "vendored: opwheel.libs/order"),
        (dict(files={"opwheel/.dylibs/order": ""}), "vendored: opwheel/.dylibs/order"),
        (
            dict(files={f"{STABLE}.so": "text"}),
            f"{STABLE}.so: unreadable: it is no ELF, PE or Mach-O file",
        ),
    ],
)
def test_names_and_members(pack, stable, change, fault):
    assert faults(pack(stable, **change)) == [fault]


def test_an_empty_folder_vendors_nothing(pack, stable):
    assert faults(pack(stable, files={"opwheel.libs/": ""})) == []


def test_a_local_version(linux, pack):
    wheel = pack(linux.library(info=dict(version="1.2.3+cpu")), version="1.2.3+cpu")
    assert faults(wheel) == ["local version: 1.2.3+cpu"]


def test_the_metadata_agrees_with_the_name(pack, stable):
    files = {
        "opwheel-1.2.3.dist-info/METADATA": "Name: other\nVersion: 1.2",
        "opwheel-1.2.3.dist-info/WHEEL": "Tag: py3-none-any",
    }
    assert faults(pack(stable, platform="linux_x86_64", files=files)) == [
        "metadata: Name is other, but the wheel's name says opwheel",
        "metadata: Version is 1.2, but the wheel's name says 1.2.3",
        "metadata: Tag is ['py3-none-any'], but the wheel's name says ['py3-none-linux_x86_64']",
    ]


def test_sizes(pack, stable, cu130, monkeypatch):
    wheel = pack(stable, files={"opwheel/padding": bytes(30_000_000)})
    assert faults(wheel) == [
        f"too large: {wheel.stat().st_size} bytes, where the limit is 30000000"
    ]
    wheel.unlink()

    wheel = pack(stable)
    monkeypatch.setattr(tools.audit.wheel, "OWN_SIZE_LIMIT", wheel.stat().st_size + 1)
    (fault,) = faults(wheel)
    assert "bytes with every pin, where the limit is" in fault
    wheel.unlink()

    wheel = pack(*cu130, distribution="opwheel-cu130")
    size = wheel.stat().st_size
    monkeypatch.setattr(tools.audit.wheel, "OWN_SIZE_LIMIT", 1)
    assert faults(wheel) == []
    monkeypatch.setattr(tools.audit.wheel, "FLAVOR_SIZE_LIMIT", size)
    assert faults(wheel) == [f"too large: {size} bytes, where the limit is {size}"]


def test_there_is_a_library(pack, cu130):
    assert faults(pack()) == ["no library: opwheel/lib"]
    assert faults(pack(cu130[1], distribution="opwheel-cu130")) == ["no library: only a companion"]


def test_a_native_file_is_audited_wherever_it_lies(shop, pack, stable):
    hidden = shop.library("torch2_7", needs={shop.torch: ["PyType_Type"]})
    found = faults(pack(stable, files={"opwheel/data.txt": hidden.read_bytes()}))
    assert "stray file: opwheel/data.txt" in found
    assert "opwheel/data.txt: Python symbol: PyType_Type" in found


def test_a_flavor_has_only_its_own_files_and_requires_nothing(pack, stable, cu130):
    files = {"opwheel/__init__.py": ""}
    wheel = pack(*cu130, stable, distribution="opwheel-cu130", requires=["torch"], files=files)
    assert faults(wheel) == [
        "requirement of a flavor: torch",
        f"stray file: {STABLE}.so",
        "stray file: opwheel/__init__.py",
    ]


def test_a_flavor_has_the_companion_that_it_was_built_with(linux, pack, cu130):
    member = "opwheel/lib/libopwheel_cu130_stable.so"
    assert faults(pack(cu130[0], distribution="opwheel-cu130")) == [
        f"{member}: no companion: libopwheel_cu130_kernels"
    ]
    other = linux.library("kernels", "cu130", info=dict(architectures=[80]))
    assert faults(pack(cu130[0], other, distribution="opwheel-cu130")) == [
        f"{member}: build info: differs from its companion's in architectures"
    ]


def test_the_libraries_that_the_matrix_lists():
    both_abis = {"torch2_5", "torch2_5_oldabi"}
    on_x86_64 = listed_roles("cpu", "linux-x86_64")
    assert {"onnxruntime", "stable", "torch1_11_oldabi", "torch2_7", *both_abis} <= on_x86_64
    assert not {"torch1_11", "torch2_7_oldabi"} & on_x86_64
    assert listed_roles("cpu", "linux-aarch64") & both_abis == {"torch2_5_oldabi"}
    # torch left this platform before its ABI was stable.
    assert not {"stable", "torch2_3"} & listed_roles("cpu", "macos-x86_64")


def test_complete(linux, pack):
    roles = ["kernels", "torch1_11_oldabi", "torch1_12_oldabi", "torch1_12"]
    *listed, other_abi = (linux.library(role, "cu113", info=ARCHITECTURES) for role in roles)
    assert faults(pack(*listed, distribution="opwheel-cu113"), complete=True) == []
    wheel = pack(*listed[:2], other_abi, distribution="opwheel-cu113")
    assert faults(wheel) == []
    assert faults(wheel, complete=True) == [
        "missing library: torch1_12_oldabi",
        "library outside the matrix: torch1_12",
    ]


def test_complete_asks_for_the_abi_that_the_platform_s_torch_has(workshops, pack):
    shop = workshops("linux", "aarch64")
    wheel = pack(
        shop.library("torch1_11_oldabi"), shop.library("torch2_7"), platform="linux_aarch64"
    )
    missing = listed_roles("cpu", "linux-aarch64") - {"torch1_11_oldabi", "torch2_7"}
    assert faults(wheel, complete=True) == [f"missing library: {role}" for role in sorted(missing)]


def test_complete_asks_for_every_architecture(pack, cu130):
    wanted = MATRIX["flavors"]["cu130"]["architectures"]
    fault = f"opwheel/lib/{cu130[1].name}: architectures: [120], but the matrix has {wanted}"
    assert fault in faults(pack(*cu130, distribution="opwheel-cu130"), complete=True)
