"""What the benchmark makes of its measurements. No test here depends on a time."""

from functools import partial
from xml.etree import ElementTree

import pytest
import torch

import chart
import report
import timing
from memory import Bandwidth, Footprint, bytes_in, footprint_of
from timing import Timing
from workloads import workloads_of
from workloads.workload import Backward, Workload

ONES = partial(torch.ones, 3)


@pytest.fixture
def twice_as_fast(monkeypatch):
    times = {"opwheel": 2.0, "slow": 9.0, "fast": 4.0}
    monkeypatch.setattr(timing, "medians", lambda *_: dict(times))


def test_the_ratio_is_to_the_fastest_peer(twice_as_fast):
    found = report.Report()
    rows = [
        Workload(f"goal {goal}", ONES, {"slow": ONES, "fast": ONES}, goal=goal) for goal in (2, 3)
    ]
    assert list(found.timings(rows))[2] == "| goal 2 | 2.00 | fast 4.00 | 2.0x |"
    assert found.shortfalls == ["goal 3: 2.00x, against a goal of 3x"]


def test_the_mean_is_geometric_and_has_its_own_goal(monkeypatch):
    ratios = iter([0.5, 4.5, 0.1])
    monkeypatch.setattr(timing, "medians", lambda *_: {"opwheel": 1, "peer": next(ratios)})
    found, rows = report.Report(), [Workload(name, ONES, {"peer": ONES}) for name in "abc"]
    list(found.timings(rows[:2]))
    assert list(found.mean(goal=2)) == ["The geometric mean of these 2 ratios is 1.5x."]
    list(found.timings(rows[2:], judged=False))
    assert [each.partition(":")[0] for each in found.shortfalls] == ["a", "The geometric mean"]


def test_a_wrong_result_gets_no_figure(twice_as_fast):
    found = report.Report()
    wrong = Workload("wrong", ONES, {"slow": ONES, "fast": partial(torch.zeros, 3)})
    assert list(found.timings([wrong]))[2:] == []
    assert [each.partition(":")[0] for each in found.mismatches] == ["wrong differs from fast"]


def test_an_error_ends_its_table_alone_and_counts_as_wrong(twice_as_fast):
    found = report.Report()
    rows = [Workload("fine", ONES, {}), Workload("raises", partial(torch.ones, -1), {})]
    assert len(list(found.despite_errors(found.timings(rows)))) == 3
    assert "negative dimension" in found.mismatches[0]


def test_scratch_is_seen_and_told_from_the_output():
    source = torch.ones(10_000_000)
    footprint = footprint_of(partial(lambda x: x.repeat(3)[: len(x)].clone(), source))
    assert (footprint.inputs, footprint.outputs) == (40e6, 40e6)
    assert 110e6 < footprint.scratch < 130e6


def test_a_backward_pass_takes_what_the_forward_pass_saved():
    source = torch.ones(100)
    assert bytes_in(Backward(torch.sin, source)) == 800
    assert bytes_in(Backward(torch.neg, source)) == 400


def test_the_floor_reads_the_inputs_and_writes_the_outputs():
    assert Bandwidth(2e9, 1e9).floor(Footprint(4_000_000, 3_000_000, 0)) == pytest.approx(5)


def test_the_chart_has_a_labelled_bar_for_each_workload():
    drawn = chart.draw({"a, b < c, d": Timing(1, "", 10), "a, b: backward": Timing(1, "", 100)})
    parts = list(ElementTree.fromstring(drawn))
    assert {"a, b < c", "a, backward", "10.0x"} < {each.text for each in parts}
    assert [each.get("d")[-4:] for each in parts if each.get("stroke-width")] == ["H550", "H800"]


def test_the_tiny_workloads_agree_with_their_peers():
    workloads = list(workloads_of("tiny_detection", "tiny_graphs"))
    assert workloads
    for workload in workloads:
        timing.check_results(workload)
