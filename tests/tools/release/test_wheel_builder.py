"""tools/wheels on a toy project, whose every step leaves a line in a log."""

import json
import zipfile

import pytest

from opwheel._base.errors import OpwheelError
from support.paths import ROOT
from tools.check_wheel import settle_torches, torches_served
from tools.wheels import builder
from tools.wheels.__main__ import settle_pins
from tools.wheels.config import read_config

MATRIX = json.loads((ROOT / "tools/matrix.json").read_text())

PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["python"]

[tool.cibuildwheel]
environment = { GREETING = "hello" }
before-build = "true"
build-frontend = { name = "build", args = ["--no-isolation"] }
config-settings = { log = "{project}/log" }
repair-wheel-command = "false"
audit-requires = ["pip"]
audit-command = "echo audit >>{project}/log && test ! -e {project}/fail-audit -a -e {wheel}"
test-requires = []
test-command = ["python -m toy", "echo test >>{project}/log", "test ! -e {project}/fail-test"]

[tool.cibuildwheel.linux]
repair-wheel-command = ["echo repair $GREETING >>{project}/log", "cp {wheel} {dest_dir}"]
"""
BACKEND = """
import zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    print("build", file=open(config_settings["log"], "a"))
    name, code = "toy-1-py3-none-any.whl", open("python/toy.py").read()
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("toy.py", code)
        wheel.writestr("toy-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: toy\\nVersion: 1")
        wheel.writestr("toy-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("toy-1.dist-info/RECORD", f"toy.py,,{len(code)}")
    return name
"""


class Toy:
    def __init__(self, root):
        self.root = root
        (root / "python").mkdir(parents=True)
        (root / "python/backend.py").write_text(BACKEND)
        (root / "python/toy.py").write_text("")
        (root / "pyproject.toml").write_text(PYPROJECT)

    def steps_taken(self, **settings):
        (self.root / "log").write_text("")
        config = read_config(self.root / "pyproject.toml")
        made = builder.Builder(self.root, MATRIX, config, self.root / "dist", settings, tests=True)
        made.make_wheel("cpu")
        return (self.root / "log").read_text().splitlines()

    def delivered(self):
        return [file.name for file in self.root.glob("dist/*")]


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "toolchain_variables", lambda cuda: {})
    return Toy(tmp_path / "a toy")


def test_only_the_steps_that_a_change_reaches_are_taken_again(toy):
    everything = ["build", "repair hello", "audit", "test"]
    assert toy.steps_taken() == everything
    (toy.root / "dist/toy-1-py3-none-any.whl").rename(toy.root / "dist/toy-0-py3-none-any.whl")
    assert toy.steps_taken() == []
    assert toy.delivered() == ["toy-1-py3-none-any.whl"]
    assert toy.steps_taken(OPWHEEL_PINS="2.7") == everything[:2]
    (toy.root / "python/toy.py").write_text("changed = True")
    assert toy.steps_taken(OPWHEEL_PINS="2.7") == everything


@pytest.mark.parametrize("step, rest", [("audit", ["audit", "test"]), ("test", ["test"])])
def test_a_failure_delivers_nothing_and_the_next_run_resumes(toy, step, rest):
    (toy.root / f"fail-{step}").touch()
    with pytest.raises(OpwheelError, match=f"This failed: .*fail-{step}"):
        toy.steps_taken()
    assert toy.delivered() == []
    (toy.root / f"fail-{step}").unlink()
    assert toy.steps_taken() == rest
    assert toy.delivered() == ["toy-1-py3-none-any.whl"]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("test-requires", 'before-test = "x"\ntest-requires', "cannot follow before-test"),
        ("hello", "$HOME", "cannot follow environment.GREETING"),
        ('name = "build"', 'name = "pip"', "the build-frontend is pip"),
    ],
)
def test_a_setting_that_would_be_passed_over_is_refused(tmp_path, old, new, message):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT.replace(old, new))
    with pytest.raises(OpwheelError, match=message):
        read_config(tmp_path / "pyproject.toml")


def test_our_own_settings_are_all_followed():
    assert read_config(ROOT / "pyproject.toml", "linux").repair_command.startswith("auditwheel")


def test_the_pins_of_a_run():
    assert settle_pins(MATRIX, ["cu113", "cu130"], "all") == ["1.11", "1.12", "2.9", "2.10"]
    assert {*settle_pins(MATRIX, ["cpu"], "hosts,2.4")} == {*MATRIX["host_pins"], "2.4"}
    with pytest.raises(OpwheelError, match=r"'2\.7-new' is not a pin"):
        settle_pins(MATRIX, ["cpu"], "2.7-new")
    with pytest.raises(OpwheelError, match=r"cu113 has none of 2\.7, but 1\.11, 1\.12"):
        settle_pins(MATRIX, ["cpu", "cu113"], "2.7")


def test_the_hosts_pins_on_another_platform(monkeypatch):
    monkeypatch.setattr("tools.wheels.__main__.this_platform", lambda: "macos-arm64")
    assert settle_pins(MATRIX, ["cpu"], "hosts") == ["1.11", "2.5", "2.7", "2.10"]


@pytest.mark.parametrize(
    "name, libraries, minors",
    [
        # PyPI's 2.5 has the old ABI there.
        ("opwheel-1-py3-none-linux_x86_64", "cpu_torch2_5.so cpu_torch2_4_oldabi.so", ["2.4"]),
        ("opwheel-1-py3-none-win_amd64", "cpu_torch2_5.dll cpu_torch1_11.dll", ["1.11", "2.5"]),
        (
            "opwheel_cu130-1-py3-none-linux_x86_64",
            "cu130_stable.so cu130_torch2_9.so cu130_kernels.so",
            ["2.9", "2.10", *MATRIX["later_torches"]],
        ),
    ],
)
def test_the_torches_that_a_wheel_is_tested_on(tmp_path, name, libraries, minors):
    with zipfile.ZipFile(tmp_path / f"{name}.whl", "w") as wheel:
        for library in libraries.split():
            wheel.writestr(f"opwheel/lib/libopwheel_{library}", "")
    served = torches_served(MATRIX, tmp_path / f"{name}.whl")
    assert served == minors
    assert {*settle_torches(served, "oldest,newest")} == {minors[0], minors[-1]}
    with pytest.raises(OpwheelError, match=f"--torch is 2.0, but the wheel serves {minors[0]}"):
        settle_torches(served, "2.0")
