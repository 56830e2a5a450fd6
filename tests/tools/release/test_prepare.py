"""The commands that set a build machine up. PATH has only scripts that record their calls."""

import pytest
import tomllib

NVIDIA = "https://developer.download.nvidia.com/compute/cuda"
TOOLSET = "/opt/rh/gcc-toolset-{}/root/usr/bin/g++"


class Machine:
    def __init__(self, root):
        self.root = root
        self.variables = {"PATH": root, "PROGRAMFILES": root, "PROGRAMFILES(X86)": root}

    def add(self, name, body=""):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(
            f'#!/bin/sh\nprintf "%s\\n" "${{0##*/}} $*" >>"{self.root}/calls"\n{body}\n'
        )
        file.chmod(0o755)

    def calls(self):
        return (self.root / "calls").read_text().splitlines()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "a machine")


@pytest.fixture
def windows(machine):
    studio = machine.root / "Studio"
    machine.add("Studio/VC/Auxiliary/Build/vcvars64.bat")
    machine.add("Microsoft Visual Studio/Installer/vswhere.exe", f'echo "{studio}"')
    machine.add(
        "cmd",
        """test -f vcvars64.bat || exit
        case "$*" in *=14.29*) echo VCToolsVersion=14.29.1 ;; *) echo VCToolsVersion=14.44.1 ;; esac
        echo "Path=Studio;$PATH"; echo "ProgramFiles=$PROGRAMFILES" """,
    )
    machine.add(
        "installer",
        """echo Installing; bin="$PROGRAMFILES/NVIDIA GPU Computing Toolkit/CUDA/v${2#nvcc_}/bin"
        /bin/mkdir -p "$bin"; : >"$bin/nvcc.exe" """,
    )
    machine.add(
        "curl", 'while [ "$1" != --output ]; do shift; done; /bin/cp "$PATH/installer" "$2"'
    )
    return machine


@pytest.mark.parametrize(
    "platform, project, packages",
    [
        ("linux-aarch64", ".", "gcc-toolset-12-gcc-c++"),
        ("linux-x86_64", ".", "gcc-toolset-11-gcc-c++"),
        (
            "linux-x86_64",
            "build/projects/cu113",
            "gcc-toolset-11-gcc-c++ gcc-toolset-9-gcc-c++ cuda-nvcc-11-3 cuda-cudart-devel-11-3",
        ),
        (
            "linux-x86_64",
            "build/projects/cu130",
            "gcc-toolset-11-gcc-c++ cuda-nvcc-13-0 cuda-cudart-devel-13-0",
        ),
    ],
)
def test_before_all_installs_the_compilers(tree, machine, platform, project, packages):
    machine.add("dnf")
    config = tomllib.loads(tree.read("pyproject.toml"))["tool"]["cibuildwheel"]["linux"]
    _, _, tool, *words = (
        config["before-all"].format(project=".", package=tree.root / project).split()
    )
    tree.output(tool, *words, "--platform", platform, **machine.variables)
    source = [f"dnf config-manager --add-repo {NVIDIA}/repos/rhel8/x86_64/cuda-rhel8.repo"]
    assert machine.calls() == [*source * (project != "."), f"dnf install --assumeyes {packages}"]


def test_a_failed_install_fails_the_build(tree, machine):
    machine.add("dnf", "exit 1")
    command = ["prepare-container", ".", "--platform=linux-x86_64"]
    assert "'dnf', 'install'" in tree.failure("release", *command, **machine.variables)


def test_the_container_is_told_of_its_compilers_and_of_micromamba(tree, machine):
    machine.add("micromamba")
    config = tomllib.loads(tree.read("pyproject.toml"))["tool"]["cibuildwheel"]["linux"]

    def passed_in(flavor):
        found = tree.printed("prepare", flavor, "--platform=linux-x86_64", **machine.variables)
        return {name: found[name] for name in config["environment-pass"] if name in found}

    common = dict(CXX=TOOLSET.format(11), PIP_NO_CACHE_DIR="1")
    assert passed_in("cpu") == dict(common, MICROMAMBA=f"/host{machine.root}/micromamba")
    cuda = dict(CUDA_HOME="/usr/local/cuda-11.3", CUDAHOSTCXX=TOOLSET.format(9))
    assert passed_in("cu113") == common | cuda
    assert 'name = "opwheel-cu113"' in tree.read("build/projects/cu113/pyproject.toml")


@pytest.mark.parametrize(
    "flavor, platform, message",
    [
        ("cpu", "linux-x86_64", "2.5-new, 2.6-new need micromamba"),
        ("cu118", "macos-arm64", "no wheel of cu118 for macos-arm64"),
    ],
)
def test_what_cannot_be_built_is_refused_early(tree, machine, flavor, platform, message):
    command = ["prepare", flavor, "--platform", platform]
    assert message in tree.failure("release", *command, **machine.variables)


def test_windows_gets_what_vcvars_changes(tree, windows):
    found = tree.printed("prepare", "cpu", "--platform=windows-x86_64", **windows.variables)
    expected = dict(CXX="clang-cl", CMAKE_GENERATOR="Ninja", PATH=f"Studio;{windows.root}")
    assert expected.items() <= found.items()
    assert not {"PROGRAMFILES", "CUDA_HOME"} & found.keys()
    assert windows.calls()[1:] == [r"cmd /d /c .\vcvars64.bat 1>&2 && set"]


@pytest.mark.parametrize(
    "flavor, msvc, installer, more_parts",
    [
        ("cu113", "14.29.1", "11.3.1/network_installers/cuda_11.3.1_win10_network.exe", []),
        ("cu118", "14.29.1", "11.8.0/network_installers/cuda_11.8.0_windows_network.exe", []),
        ("cu128", "14.44.1", "12.8.1/network_installers/cuda_12.8.1_windows_network.exe", []),
        (
            "cu130",
            "14.44.1",
            "13.0.2/network_installers/cuda_13.0.2_windows_network.exe",
            ["crt", "nvvm"],
        ),
    ],
)
def test_windows_gets_the_toolkit_and_a_cl_for_it(
    tree, windows, flavor, msvc, installer, more_parts
):
    found = tree.printed("prepare", flavor, "--platform=windows-x86_64", **windows.variables)
    *_, download, install = windows.calls()
    toolkit = installer[:4]
    assert download.endswith(f" {NVIDIA}/{installer}")
    parts = [f"{part}_{toolkit}" for part in ("nvcc", "cudart", "thrust", *more_parts)]
    assert install.split() == [installer.rpartition("/")[2], "-s", *parts]
    assert found["CUDA_HOME"] == f"{windows.root}/NVIDIA GPU Computing Toolkit/CUDA/v{toolkit}"
    assert found["VCTOOLSVERSION"] == msvc


@pytest.mark.parametrize(
    "program, body, message",
    [("installer", "", "has left no nvcc"), ("cmd", "echo VCToolsVersion=14.44", "MSVC 14.29")],
)
def test_a_setup_that_fails_in_silence_is_noticed(tree, windows, program, body, message):
    windows.add(program, body)
    command = ["prepare", "cu118", "--platform=windows-x86_64"]
    assert message in tree.failure("release", *command, **windows.variables)
