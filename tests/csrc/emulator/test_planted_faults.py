"""The emulator vouches for the kernels, so see that it can fail."""

import subprocess

import opwheel

FAULTS = {
    "none": None,
    "host pointer": "holds a host pointer",
    "early exit": "some threads never reach the barrier",
}
ONLY_UNDER = {
    "address": {"off by one": "AddressSanitizer: use-after-poison", "host read": "SEGV"},
    "races": {
        "missing barrier": "shared memory",
        "lost update": "race in global memory",
        "two writers": "changes what another wrote",
    },
}


def pytest_generate_tests(metafunc):
    program = opwheel.library_path().with_name("planted_faults")
    checks = "address" if b"libasan" in program.read_bytes() else "races"
    faults = {**FAULTS, **ONLY_UNDER[checks]}
    metafunc.parametrize("program, fault, report", [(program, *each) for each in faults.items()])


def test_a_planted_fault_is_reported(program, fault, report):
    done = subprocess.run([program, fault], capture_output=True, text=True)
    if report:
        assert done.returncode != 0 and report in done.stderr
    else:
        assert (done.returncode, done.stderr) == (0, "")
