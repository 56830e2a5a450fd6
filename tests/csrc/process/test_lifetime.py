"""Ops in a child of fork, and while the process exits."""

import pytest

from support.processes import output_of, run_python

# Large enough for threads, and without torch's own parallel ops, which may hang after a fork.
SEARCH = """
import os, signal, sys, threading, torch
from opwheel import ops

torch.set_num_threads(2)
points = torch.arange(60_000.0).view(-1, 3)

def search(_=None):
    return ops.knn(points, points, 8)[1].tolist()[::8] == list(range(20_000))

assert search()
"""


@pytest.mark.only_on("linux", "darwin")
def test_in_the_workers_of_a_data_loader():
    code = """
options = dict(num_workers=2, collate_fn=search, multiprocessing_context="fork")
print(*torch.utils.data.DataLoader(range(3), **options))
"""
    assert output_of(run_python(SEARCH + code)) == "True True True"


IN_CHILD = """
def in_child(function):
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    signal.alarm(300)
    os._exit(not function())
"""


@pytest.mark.only_on("linux")
def test_on_several_threads_in_a_child_and_a_grandchild():
    code = "print(in_child(lambda: search() and in_child(search)), search())"
    assert output_of(run_python(SEARCH + IN_CHILD + code)) == "True True"


@pytest.mark.only_on("linux")
def test_large_input_that_must_be_copied_in_a_child():
    code = """
src = torch.randint(9, (3, 2, 50_000, 2), dtype=torch.int16)[..., 1].transpose(0, 2)
index = torch.arange(100_000, dtype=torch.int32)[::2] // 3

def total():
    return ops.scatter_sum(src, index, 0).tolist()

expected = total()
print(in_child(lambda: total() == expected))
"""
    assert output_of(run_python(SEARCH + IN_CHILD + code)) == "True"


@pytest.mark.only_on("linux")
def test_products_in_a_child():
    code = """
x, y = torch.randint(-3, 4, (2, 600, 600)).float()

def products():
    flags = (False, False), (True, True)
    return [torch.ops.opwheel._grouped_matmul([x], [y], *each)[0].tolist() for each in flags]

expected = [(x @ y).tolist(), (x.T @ y.T).tolist()]
print(in_child(lambda: products() == expected))
"""
    assert output_of(run_python(SEARCH + IN_CHILD + code)) == "True"


@pytest.mark.only_on("linux")
def test_a_call_may_fail_in_an_exit_handler():
    """It runs after the thread's objects are gone. `make test-sanitized` sees a use of those."""
    code = """
import ctypes, opwheel
libc, library = ctypes.CDLL(None), ctypes.CDLL(str(opwheel.library_path()))
libc.strdup.restype = ctypes.c_void_p
name = ctypes.c_void_p(libc.strdup(b"no such instruction set"))
print(library.opwheel_set_cpu(name))
libc.__cxa_atexit(library.opwheel_set_cpu, name, None)
"""
    assert output_of(run_python(code)) == "1"


def test_an_exit_prints_nothing_and_keeps_its_status():
    code = """
import atexit
atexit.register(lambda: print(search()))
thread = threading.Thread(target=search)
thread.start()
sys.exit(7)
"""
    result = run_python(SEARCH + code, PYTHONWARNINGS="ignore")
    assert (result.returncode, result.stdout.strip(), result.stderr) == (7, "True", "")
