"""The control flow of tools/check_on_gpu.py, with planted tests on the CPU."""

import math
import os
import sys
import textwrap
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tools import check_on_gpu
from tools.gpu import library
from tools.gpu.journal import FAILED, PASSED, WAITING, Journal
from tools.gpu.runner import Runner
from tools.gpu.steps import SANITIZER_STATUS, Run, runs_on

HEAD = """
import os, pathlib, time, pytest, torch

def note(text):
    with pathlib.Path(__file__).with_name("notes").open("a") as file:
        print(text, file=file)
"""


@pytest.fixture
def runner(tmp_path):
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    return Runner(tmp_path, Journal(tmp_path / "journal"), environment, 1, math.inf, math.inf)


@pytest.fixture
def planted(tmp_path):
    def write(code, under=(), **settings):
        (tmp_path / "test_it.py").write_text(HEAD + textwrap.dedent(code))
        (tmp_path / "pytest.ini").touch()
        command = [*under, sys.executable, "-m", "pytest", str(tmp_path / "test_it.py")]
        return Run("step", "planted", command, **settings)

    return write


def names(runner, state):
    return sorted(
        x.removeprefix("test_it.py::test_") for x in runner.journal.tests("planted", state)
    )


def program(name, code):
    return Run("step", name, [sys.executable, "-c", code], is_pytest=False)


def test_a_fault_fails_only_the_test_that_caused_it(runner, planted, tmp_path):
    code = """
        def illegal(*_, **__): raise RuntimeError("an illegal memory access was encountered")
        def test_a_wrong(): assert 1 + 1 == 3
        def test_b_poisons(): torch.zeros = illegal
        def test_c(): assert torch.zeros(1) == 0
        def test_d_crashes(): os.abort()
        def test_e_hangs(): time.sleep(600)
        def test_f_skips(): pytest.skip()
        def test_g(): assert torch.zeros(1) == 0
    """
    runs = [planted(code, patience=3), program("next", "")]
    runner.run_all(runs)
    assert names(runner, PASSED) == ["c", "g"]
    assert names(runner, FAILED) == ["a_wrong", "b_poisons", "d_crashes", "e_hangs", "f_skips"]
    assert runner.verdict_on(runs) == FAILED and runner.verdict_on(runs[1:]) == PASSED
    log = (tmp_path / "step.log").read_text()
    assert all(x in log for x in ("== 3", "illegal memory access", "in test_e_hangs", "status -6"))


def test_workers_share_the_tests_and_the_cores(runner, planted, tmp_path):
    code = """
        @pytest.mark.parametrize("i", range(40))
        def test_it(i): note(f"{i} {torch.get_num_threads()}")
    """
    run = planted(code)
    replace(runner, workers=2).run_all([run])
    threads = max(1, len(os.sched_getaffinity(0)) // 2)
    noted = [tuple(map(int, x.split())) for x in (tmp_path / "notes").read_text().splitlines()]
    assert sorted(i for i, _ in noted) == list(range(40))
    assert max(count for _, count in noted) <= threads
    assert runner.verdict_on([run]) == PASSED


@pytest.mark.parametrize("is_sanitized", [False, True])
def test_what_the_deadline_cuts_short_is_left_for_the_next_command(
    runner, planted, tmp_path, monkeypatch, capsys, is_sanitized
):
    code = """
        def test_a(): note("a")
        def test_b():
            if "HANG" in os.environ:
                pathlib.Path(os.environ["HANG"]).write_text(str(os.getpid()))
                time.sleep(600)
        def test_c(): note("c")
    """
    under = under_sanitizer('"$@"; exit') * is_sanitized
    runs, hung = [planted(code, under), program("next", "")], tmp_path / "hung"
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: 2 if hung.exists() and hung.read_text() else 0)
        environment = {**runner.environment, "HANG": str(hung)}
        first = replace(runner, environment=environment, deadline=1)
        first.run_all(runs[:1])
        replace(first, last_start=1).run_all(runs[1:])
    # A sanitizer that is killed has given no verdict on what passed.
    counts = "0 passed, 0 failed, 3 left" if is_sanitized else "1 passed, 0 failed, 2 left"
    assert capsys.readouterr().out == f"planted: {counts}\nnext: left\n"
    assert runner.verdict_on(runs) == WAITING

    runner.run_all(runs)
    assert (tmp_path / "notes").read_text().split() == ["a"] * (1 + is_sanitized) + ["c"]
    assert runner.verdict_on(runs) == PASSED
    status = Path(f"/proc/{hung.read_text()}/status")
    assert not status.exists() or "zombie" in status.read_text()


def under_sanitizer(script):
    return ["sh", "-c", script, f"--error-exitcode={SANITIZER_STATUS}"]


def test_a_sanitizers_report_fails_tests_that_passed_until_they_are_retried(runner, planted):
    run = planted("def test_a(): note(1)", under_sanitizer('"$@"; exit $STATUS'))
    reported, clean = (replace(run, variables={"STATUS": str(x)}) for x in (SANITIZER_STATUS, 0))
    runner.run_all([reported, clean])
    assert (names(runner, FAILED), names(runner, PASSED)) == (["a"], [])
    runner.journal.forget_failures()
    runner.run_all([clean])
    assert (names(runner, FAILED), names(runner, PASSED)) == ([], ["a"])


def test_a_verdict_that_nobody_heard_is_no_pass(runner, planted):
    run = planted("def test_a(): note(1)", under_sanitizer('"$@"'))
    runner.journal.go_on_with("0000001")
    assert runner._start_worker(run, "an orphan").wait() == 0
    assert runner.journal.go_on_with("0000001")
    assert names(runner, WAITING) == ["a"]


def test_a_machine_on_which_nothing_passes_is_given_up(runner, planted, monkeypatch):
    monkeypatch.setattr("tools.gpu.runner._FRUITLESS_STARTS", 2)
    run = planted("@pytest.mark.parametrize('i', range(9))\ndef test_it(i): os._exit(9)")
    runner.run_all([run])
    assert (len(names(runner, FAILED)), len(names(runner, WAITING))) == (2, 7)


def test_a_program_that_hangs_fails_and_the_next_one_runs(runner):
    runs = [replace(program("hangs", "while True: pass"), patience=0.2), program("next", "")]
    runner.run_all(runs)
    assert [runner.verdict_on([run]) for run in runs] == [FAILED, PASSED]


@pytest.mark.parametrize("under", [[], ["no-such-program"]], ids=["import", "program"])
def test_nothing_follows_where_no_op_works(runner, planted, under):
    runs = [planted("import no_such_module", under, is_gate=True), program("next", "")]
    runner.run_all(runs)
    assert runner.verdict_on(runs) == FAILED and not runner.journal.has_started("next")
    assert "no-such" in (runner.output / "step.log").read_text().replace("_", "-")
    runner.journal.forget_failures()
    assert runner.verdict_on(runs[:1]) == WAITING


def test_the_order_of_the_steps(tmp_path):
    runs = runs_on("cuda", tmp_path, tmp_path)
    assert [run.name for run in runs[:3]] == ["one sample of every op", "contract", "benchmark"]
    assert ("build", *dict.fromkeys(run.step for run in runs)) == check_on_gpu.STEPS


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Gives its status, and what it ran. Programs stand in for the build and the benchmark."""
    sources, notes = tmp_path / "sources", tmp_path / "notes"
    for name in "csrc/op.cu", "python/opwheel/__init__.py", "tests/test_op.py":
        (sources / name).parent.mkdir(parents=True)
        (sources / name).touch()

    def build(folder, _):
        lib = f"{folder}/built/opwheel/lib"
        return [["sh", "-ec", f"mkdir -p {lib}; echo code >{lib}/it.so; echo build >>{notes}"]]

    def runs(device, pinned, output):
        script = (
            "grep code $(dirname $(python3 -c 'import opwheel; print(opwheel.__file__)'))/lib/*"
        )
        script += f"; sleep $SLEEP; echo benchmark | tee {output}/gpu.md >>{notes}"
        return [Run("benchmark", "benchmark", ["sh", "-ec", script], is_pytest=False)]

    monkeypatch.setattr(library, "ROOT", sources)
    monkeypatch.setattr(library, "build_commands", build)
    monkeypatch.setattr(check_on_gpu, "runs_on", runs)
    monkeypatch.setattr(check_on_gpu.signal, "signal", lambda *_: None)

    def main(output, *options, sleep=0):
        notes.write_text("")
        monkeypatch.setenv("SLEEP", str(sleep))
        # Nothing but the output is kept between commands.
        monkeypatch.setattr(check_on_gpu, "BUILD", tmp_path / f"build-{output}")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["check", "--output", output, *options])
        return check_on_gpu.main(), notes.read_text().split()

    return main


def test_a_command_goes_on_from_the_output_of_another(command, tmp_path):
    assert command("a", "--only=build") == (0, ["build"])
    assert command("b", "--resume=a", "--minutes=0.01", sleep=600) == (3, [])
    assert command("c", "--resume=b") == (0, ["benchmark"])
    files = {"library.zip", "journal.sqlite", "gpu.md", "build.log", "benchmark.log"}
    assert {file.name for file in (tmp_path / "c").iterdir()} == files
    assert command("c", "--resume=c") == (0, [])

    (tmp_path / "sources/tests/test_op.py").write_text("changed")
    assert command("d", "--resume=c") == (0, ["benchmark"])
    (tmp_path / "sources/csrc/op.cu").write_text("changed")
    assert command("e", "--resume=d", "--only=build") == (0, ["build"])
    assert not (tmp_path / "e/gpu.md").exists()
    assert command("e", "--resume=e", "--only=build", "--architectures=90") == (0, ["build"])
    assert command("e") == (0, ["build", "benchmark"])
