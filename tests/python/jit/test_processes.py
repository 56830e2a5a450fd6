"""Builds that run at once, or are killed or suspended."""

import os
import signal
import sys
from pathlib import Path

import pytest
import torch

from support.processes import output_of, run

from .workshop import ANSWER, SOURCES, printed_by, wait_until

USE = """
import ctypes, opwheel
print(ctypes.CDLL(opwheel.load_extension("mine", "a.cpp").__file__).answer())
"""
WAITING = "s for another process to build mine"
IMPATIENT = "import opwheel._base.lock; opwheel._base.lock._PATIENCE_SECONDS = 3\n"


@pytest.fixture(autouse=True)
def source(shop):
    shop.write("value.h", "#define VALUE 1")
    shop.write("a.cpp", '#define NAME "value.h"\n#include NAME\n' + ANSWER % "VALUE")


def wait_for_message(process, text):
    wait_until(lambda: text in process.said() or process.poll() is not None)
    assert text in process.said()


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["python alone", "its group"])
def test_kill_9_in_mid_build_and_then_four_at_once(shop, kill):
    killed = shop.start_held(USE)
    kill(killed.pid, signal.SIGKILL)
    killed.wait()
    (abandoned,) = shop.leftovers()

    # The killed build's compiler is still held up, and must not be in the way.
    four = [shop.start(USE) for _ in range(4)]
    wait_until(lambda: sum(WAITING in each.said() for each in four) == 3)
    (builder,) = (each for each in four if "opwheel: building mine" in each.said())
    assert not abandoned.exists()
    shop.hold.unlink()

    assert [printed_by(each) for each in four] == ["1"] * 4
    assert (shop.compiles(), shop.leftovers()) == (2, [])
    for each in set(four) - {builder}:
        assert f"{WAITING} ({shop.cache}" in each.said()
        assert "going on without" not in each.said()


def test_a_waiting_process_takes_over_from_a_killed_one(shop):
    killed = shop.start_held(USE)
    waiting = shop.start(USE)
    wait_for_message(waiting, WAITING)
    os.killpg(killed.pid, signal.SIGKILL)
    shop.hold.unlink()
    assert printed_by(waiting) == "1"
    assert "going on without" not in waiting.said()


def test_a_suspended_build_is_not_waited_for_for_ever(shop):
    first = shop.start_held(USE)
    os.kill(first.pid, signal.SIGSTOP)
    shop.hold.unlink()
    second = shop.start(IMPATIENT + USE)
    assert printed_by(second) == "1"
    assert WAITING in second.said().partition("going on without that process")[0]

    os.kill(first.pid, signal.SIGCONT)
    assert printed_by(first) == "1"
    assert (len(list(shop.cache.rglob("libmine.so"))), shop.leftovers()) == (1, [])


@pytest.mark.parametrize("code", ["ENOSYS", "ENOLCK"])
def test_a_file_system_that_cannot_lock(shop, code):
    no_locks = f"""
import errno, fcntl
def flock(*arguments): raise OSError(errno.{code}, "no locks here")
fcntl.flock = flock
"""
    both = [shop.start(no_locks + USE) for _ in range(2)]
    assert [printed_by(each) for each in both] == ["1", "1"]
    assert not [each for each in both if "going on without" in each.said()]


def test_an_interrupt_ends_the_compiler_and_leaves_nothing(shop):
    shop.compiler.write_text(
        shop.compiler.read_text().replace("  touch", '  echo $$ >"$folder/pid"; touch')
    )
    process = shop.start_held("import signal; signal.signal(2, signal.default_int_handler)" + USE)
    compiler = Path("/proc", (shop.tools / "pid").read_text().strip(), "cmdline")
    assert compiler.read_bytes()
    process.send_signal(signal.SIGINT)
    process.wait(60)
    assert process.said().endswith("KeyboardInterrupt\n")
    assert shop.leftovers() == []
    wait_until(lambda: not (compiler.exists() and compiler.read_bytes()), seconds=10)


@pytest.mark.parametrize("name, text", [("value.h", "#define VALUE 2"), ("a.cpp", ANSWER % 2)])
def test_an_edit_in_mid_build_misleads_nobody(shop, name, text):
    original = (shop.root / name).read_text()
    process = shop.start_held(USE)
    shop.write(name, text)
    shop.hold.unlink()
    assert printed_by(process) == "2"
    shop.write(name, original)
    assert printed_by(shop.start(USE)) == "1"


def test_threads_build_once(shop):
    code = """
import opwheel
from concurrent.futures import ThreadPoolExecutor
shared = opwheel.load_extension("mine", "a.cpp")
extensions = [shared, shared, *(opwheel.load_extension("mine", "a.cpp") for _ in range(2))]
print(len(set(ThreadPoolExecutor(4).map(lambda each: each.__file__, extensions))))
"""
    assert (printed_by(shop.start(code)), shop.compiles()) == ("1", 1)


def test_two_ranks_build_once_and_train_as_one_process_does(shop):
    script = [SOURCES.with_name("train_gnn.py"), SOURCES / "leaky.cpp"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = run(*torchrun, *script, "two", GLOO_SOCKET_IFNAME="lo")
    output_of(result)
    assert result.stderr.count("opwheel: building leaky") == 1

    output_of(run(sys.executable, *script, "one"))
    output_of(run(sys.executable, script[0], "", "reference"))
    assert shop.compiles() == 1
    reference = torch.load("reference-0.pt")
    assert reference["losses"][-1] < reference["losses"][0] / 2
    for name in "one-0.pt", "two-0.pt", "two-1.pt":
        torch.testing.assert_close(torch.load(name), reference, rtol=1e-9, atol=1e-9)
