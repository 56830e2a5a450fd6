from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from contract.all_cases import CUDA_CASES
from contract.case import as_tuple, map_tensors, tensors_in
from opwheel import ops
from support import devices
from support.calls import first_full_sample

# Some milliseconds, which is far longer than the host takes for a small call.
BUSY_CYCLES = 30_000_000


@pytest.mark.parametrize("case", CUDA_CASES, ids=lambda case: case.op)
def test_an_op_runs_behind_what_its_stream_holds(case):
    """On any other stream, it would meet the zeros."""
    sample = first_full_sample(case)
    names, op = set(sample) - {"seed"}, getattr(torch.ops.opwheel, case.op)
    ready = map_tensors(lambda each: each.cuda(), sample, names)
    late = map_tensors(torch.zeros_like, ready, names)
    with devices.deterministic_algorithms(True):
        expected = as_tuple(op(**ready))
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(BUSY_CYCLES)
            for to, source in zip(tensors_in(late), tensors_in(ready)):
                to.copy_(source.clone())
            found = [each.cpu() for each in as_tuple(op(**late))]
    torch.testing.assert_close(found, expected, rtol=0, atol=0, check_device=False, equal_nan=True)


def test_threads_with_streams_of_their_own_get_their_own_verdicts():
    def work(number):
        with torch.cuda.stream(torch.cuda.Stream()):
            src = torch.full([5000], float(number), device="cuda")
            index = torch.arange(5000, device="cuda") % 50
            for _ in range(100):
                if number % 2:
                    with pytest.raises(RuntimeError, match=r"opwheel::scatter_sum: .*index"):
                        ops.scatter_sum(src, index, dim_size=49)
                assert ops.scatter_sum(src, index, dim_size=50).tolist() == [100 * number] * 50

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


def test_a_replayed_graph_reads_its_inputs_anew():
    src = torch.zeros(3000, 8, device="cuda")
    index = torch.zeros(3000, dtype=torch.int64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = [ops.scatter(src, index, 0, dim_size=40, reduce=x) for x in ("sum", "max")]
    for _ in range(3):
        src.normal_()
        index.random_(40)
        graph.replay()
        on_cpu = src.cpu(), index.cpu(), 0
        expected = [ops.scatter(*on_cpu, dim_size=40, reduce=x) for x in ("sum", "max")]
        torch.testing.assert_close(found, expected, check_device=False)
