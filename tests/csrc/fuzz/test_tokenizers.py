"""Runs tokenizers.cpp, which is built beside the sanitized library."""

import opwheel
from support.processes import output_of, run

ROUNDS_PER_SEED = 40


def test_tokenizers(pytestconfig):
    seeds = (int(each) * ROUNDS_PER_SEED for each in pytestconfig.option.seeds.split(":"))
    program = opwheel.library_path().with_name("fuzz_tokenizers")
    outcomes = [line.partition(":")[0] for line in output_of(run(program, *seeds)).splitlines()]
    # Three kinds of state and of argument are each accepted and refused.
    assert len(outcomes) == 13 and "a round trip" in outcomes, outcomes
