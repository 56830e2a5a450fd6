"""With too little memory a call is refused, and the process goes on."""

import json
import re

import pytest

from support.processes import output_of, run_python

pytestmark = pytest.mark.only_on("linux")

UNDER_A_CAP = """
import json, resource, torch
from torch import tensor, ones, zeros
from opwheel import ops

def size_now(field):
    return int(open("/proc/self/status").read().split(field + ":")[1].split()[0]) << 10

def huge(*shape, dtype=torch.float32):
    return zeros((), dtype=dtype).expand(shape)

def works():
    points = torch.arange(20_000.0)[:, None]
    return ops.knn(points, points, 1)[1].tolist() == list(range(20_000))

torch.set_num_threads(2)
assert works()
resource.setrlimit(resource.RLIMIT_AS, (size_now("VmSize") + 2**29, resource.RLIM_INFINITY))
one, ends, image, roi = tensor([0]), tensor([0, 1]), ones(1, 1, 4, 4), tensor([[0.0, 0, 0, 3, 3]])
outcomes = {{}}
for call, N in {calls!r}:
    before = size_now("VmHWM")
    try:
        eval(call)
        message = "it was not refused"
    except RuntimeError as error:
        message = str(error)
    outcomes[f"{{call}} {{N}}"] = message, size_now("VmHWM") - before
assert works()
print(json.dumps(outcomes))
"""

# The first cannot be had under the cap, the second on no machine, and the rest overflow.
SIZES = 2**31, 2**45, 2**60, 2**62
TOO_LARGE = [
    "ops.scatter_sum(ones(1, 4), one, 0, dim_size=N)",
    "ops.scatter_max(ones(1, 4), one + N, 0)",
    "ops.segment_mean_coo(ones(1, 4), one, dim_size=N)",
    "ops.segment_sum_csr(huge(1, N), ends)",
    "ops.gather_csr(ones(1, 4), ends * N)",
    "ops.softmax_csr(huge(N), ends)",
    "ops.edge_softmax(huge(1, N), one)",
    "ops.edge_sum(ones(1, 4), one, one, None, N)",
    "ops.edge_dot(huge(1, N, 1), huge(1, N, 1), one, one)",
    "ops.spmm(ends, one, None, huge(1, N))",
    "ops.spspmm_sum(huge(N, dtype=torch.int64), one, None, ends, one, None, 1)",
    "ops.ind2ptr(one, N)",
    "ops.ptr2ind(ends * N, N)",
    "ops.non_diag_mask(one, one + 1, N, N, 0)",
    "ops.nms(huge(N // 4, 4), huge(N // 4), 0.5)",
    "ops.box_iou(zeros(4, 4), huge(N // 4, 4))",
    "ops.roi_align(image, roi, N)",
    "ops.roi_pool(image, roi, (N, 1))",
    "ops.ps_roi_align(huge(1, 1, N, 1), roi, 1)",
    "ops.roi_align_rotated(image, ones(1, 6) - torch.eye(6)[0], N)",
    "ops.paste_masks(image, ones(1, 4), (N, 1))",
    "ops.ms_deform_attn(huge(1, 1, 1, N), one.expand(1, 2), one, ones(1, 1, 1, 1, 1, 2), "
    "ones(1, 1, 1, 1, 1))",
    "ops.deform_conv2d(huge(1, N, 1, 1), zeros(1, 2, 1, 1), huge(1, N, 1, 1))",
    "ops.lfilter(huge(N), ones(2), ones(2))",
    "ops.overdrive(huge(N))",
    "ops.forced_align(huge(1, N, 1), one[None, :0])",
    "ops.rnnt_loss(huge(1, N, 1, 1), one[None, :0], one + 1, one)",
    "ops.fps(huge(N, 1))",
    "ops.knn(huge(N, 1), ones(2, 1), 1)",
    "ops.radius_graph_periodic(zeros(1, 3), N ** (1 / 3), torch.eye(3))",
    "ops.grid_cluster(huge(N, 1), ones(1))",
    "ops.random_walk(one, one, one, N)",
    "ops.neighbor_sample(ends, one, one, [N], replace=True)",
    "ops.sample_adj(ends * N, huge(N, dtype=torch.int64), one, -1)",
    "ops.edge_sample(one, ends * min(N, 2**46))",
    "ops.spline_basis(huge(N, 1), one + 3, one.byte(), 1)",
    "ops.spline_weighting(ones(1, 1), huge(1, 1, N), ones(1, 1), one[None])",
]


def outcomes_of(calls):
    return json.loads(output_of(run_python(UNDER_A_CAP.format(calls=calls))))


@pytest.fixture(scope="module")
def refusals():
    return outcomes_of([(call, size) for call in TOO_LARGE for size in SIZES])


@pytest.mark.parametrize("call", TOO_LARGE, ids=lambda call: call[4:].partition("(")[0])
def test_a_size_is_refused_before_any_work(refusals, call):
    for size in SIZES:
        message, memory_touched = refusals[f"{call} {size}"]
        assert re.search(r"opwheel::\w+: .*(not enough memory|too large|at most)", message), size
        assert memory_touched < 2**25


def test_memory_that_runs_out_on_the_kernel_s_threads():
    """A search learns the size of its result only as it goes."""
    outcomes = outcomes_of([("ops.radius(zeros(N, 1), zeros(N, 1), 1.0, None, None, N)", 30_000)])
    ((message, memory_touched),) = outcomes.values()
    assert message == "opwheel::radius: not enough memory"
    assert memory_touched > 2**25


@pytest.mark.parametrize(
    "call",
    [
        "ops.radius_graph_periodic(zeros(N, 3), 1.0, zeros(3, 3), False)",
        "ops.radius_graph_periodic(torch.rand(N, 3), 9.0, torch.eye(3), (True, True, False))",
        "ops.radius_graph_periodic(torch.rand(N, 3), 9.0, tensor([1, 1e9, 1]).diag())",
    ],
    ids=["cluster", "slab", "vacuum"],
)
def test_periodic_pairs_are_refused_before_they_take_memory(call):
    ((message, memory_touched),) = outcomes_of([(call, 100_000)]).values()
    assert re.fullmatch(
        r"opwheel::\w+: r is .* pairs: there is not enough memory for them", message
    )
    assert memory_touched < 2**26
