"""The functions and the upstream names under torch.func. The contract has the ops themselves."""

import gc
import math
import weakref

import pytest
import torch
from torch import tensor
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from contract.all_cases import CASES
from contract.box_cases import box_iou, scaled_squares
from contract.case import as_tuple, ints
from opwheel import ops
from support import growing_inputs as grown
from support.function_calls import apply, calls_of
from support.manual import blocks_of
from support.transforms import EVERY_NESTING, FEW_NESTINGS, check_nestings
from support.upstream_calls import CASE_OF, upstream_arguments

pytestmark = pytest.mark.transforms

INDEX = ints(2, 0, 2, 0, 0, 1, 2, 1)
WITH_ANY_ORDER = [case for case in CASES if case.differentiable and case.any_order]
FUNCTIONS = {name for case in WITH_ANY_ORDER for name in case.calls} - {"remove_small_boxes"}
FUNCTIONS |= {"box_iou_rotated", "softmax_csr"}


def test_the_manual(capsys):
    page = blocks_of("derivatives.md")
    exec(page["hessian.py"], {})
    assert capsys.readouterr().out == page["hessian.out"]


def test_the_jacobian_of_a_scaled_sum():
    def sums(p):
        return ops.scatter_add(p * tensor([1.0, 2, 3, 8]), ints(0, 0, 0, 1))

    for jacobian in torch.func.jacrev, torch.func.jacfwd:
        assert jacobian(sums)(tensor(1.0)).tolist() == [6, 8]
        assert jacobian(jacobian(lambda p: sums(p * p)))(tensor(1.0)).tolist() == [12, 16]


def test_backward_through_vmap_of_a_softmax():
    src = torch.randn(3, 8, dtype=torch.float64, requires_grad=True)
    torch.vmap(lambda each: ops.scatter_softmax(each, INDEX))(src).sum().backward()
    assert src.grad.abs().max() < 1e-15


def test_the_second_derivative_of_roi_align():
    pixels = torch.ones(1, 1, 2, 2, requires_grad=True)
    pooled = ops.roi_align(pixels, tensor([[0.0, 0, 0, 1, 1]]), 1, sampling_ratio=1)
    (gradient,) = torch.autograd.grad(pooled.pow(2).sum(), pixels, create_graph=True)
    assert torch.autograd.grad(gradient.sum(), pixels)[0].flatten().tolist() == [0.5] * 4


def by_group(function):
    return lambda src: [function(src[group == INDEX]) for group in range(3)]


def std(members):
    return (members.var(0) * (len(members) - 1) / (len(members) - 1 + 1e-6)).sqrt()


def generalized_iou(boxes1, boxes2):
    iou, rows = box_iou(boxes1, boxes2), boxes1[:, None]
    areas = sum((each[..., 2:] - each[..., :2]).prod(-1) for each in (rows, boxes2))
    sides = rows[..., 2:].maximum(boxes2[..., 2:]) - rows[..., :2].minimum(boxes2[..., :2])
    return [iou - 1 + areas / (1 + iou) / sides.prod(-1)]


def members_of(function):
    return lambda src: by_group(lambda members: members)(function(src, INDEX, 0))


COMPOSITES = dict(
    softmax=(members_of(ops.scatter_softmax), by_group(lambda x: x.softmax(0))),
    log_softmax=(members_of(ops.scatter_log_softmax), by_group(lambda x: x.log_softmax(0))),
    logsumexp=(lambda x: ops.scatter_logsumexp(x, INDEX, 0), by_group(lambda x: x.logsumexp(0))),
    std=(lambda x: ops.scatter_std(x, INDEX, 0), by_group(std)),
)


@pytest.mark.beyond_emulation
@pytest.mark.parametrize("name", COMPOSITES)
def test_composites_against_plain_torch(name):
    check_nestings(*COMPOSITES[name], [torch.randn(8, 2).double()], EVERY_NESTING)


def test_the_generalized_iou_against_plain_torch():
    boxes = [grown.boxes(3).double(), grown.boxes(4).double()]
    check_nestings(lambda *x: [ops.generalized_box_iou(*x)], generalized_iou, boxes, FEW_NESTINGS)


def test_the_generalized_iou_of_many_pairs():
    boxes, others = grown.boxes(400).double(), grown.boxes(400).double()
    ours, plain = (
        torch.func.jvp(function, (boxes,), (boxes.sin(),))
        for function in (
            lambda x: ops.generalized_box_iou(x, others),
            lambda x: generalized_iou(x, others)[0],
        )
    )
    torch.testing.assert_close(ours, plain)


def check_call(function, call):
    """Against its own backward passes, which the contract has checked. `out` gets a copy."""
    keys = list(call) if isinstance(call, dict) else range(len(call))
    floating = [x for x in keys if torch.is_tensor(call[x]) and call[x].is_floating_point()]
    # Rois have no derivative, and must keep their images.
    is_rois = [call[x].dim() == 2 and call[floating[0]].dim() == 4 for x in floating]
    moving = [x for x, fixed in zip(floating, is_rois) if not fixed]

    def results(*tensors):
        own = dict(call) if isinstance(call, dict) else list(call)
        for key, each in zip(moving, tensors):
            own[key] = each.clone()
        return [x for x in as_tuple(apply(function, own)) if x.is_floating_point()]

    check_nestings(results, results, [call[x].double() for x in moving], FEW_NESTINGS)


@pytest.mark.parametrize("name", sorted(FUNCTIONS))
def test_every_function(name):
    for call in calls_of(name, 4):
        check_call(getattr(ops, name), call)


@pytest.mark.parametrize("name", [x for x, case in CASE_OF.items() if case in WITH_ANY_ORDER])
def test_every_upstream_name(name):
    namespace, op = name.split("::")
    for call in filter(None, (upstream_arguments(name, x) for x in CASE_OF[name].growing(4))):
        check_call(getattr(getattr(torch.ops, namespace), op), call)


@pytest.mark.parametrize("module", [ops, torch.ops.torch_scatter], ids=["ops", "alias"])
def test_a_large_out_takes_no_shortcut_past_a_derivative(module):
    def sums(src):
        return [module.scatter_sum(src, INDEX, 0, src.sum().repeat(5000), None)[:4]]

    def plain(src):
        return [src.sum() + (torch.arange(4)[:, None] == INDEX).double() @ src]

    nestings = [*FEW_NESTINGS, ("forward_ad",), ("forward_ad", "vmap")]
    check_nestings(sums, plain, [torch.randn(8).double()], nestings)


@pytest.mark.parametrize("module", [ops, torch.ops.torch_scatter], ids=["ops", "alias"])
@pytest.mark.parametrize("size", [3, 5000])
def test_an_out_from_outside_the_transform_is_refused(module, size):
    """As for torch's own ops. It could not carry the derivative."""
    out, src = torch.zeros(size), torch.randn(8)

    def loss(src):
        module.scatter_sum(src, INDEX, 0, out, None)
        return out.pow(2).sum() + src.sum()

    for transform in torch.func.grad, torch.func.jacfwd:
        with pytest.raises(RuntimeError, match="would mutate a captured Tensor"):
            transform(loss)(src)
    assert not out.any()


@pytest.mark.parametrize("in_dims", [(0, 0), (None, 0)])
def test_a_random_upstream_name_follows_the_randomness_of_vmap(in_dims):
    def starts(randomness):
        def first(points, _):
            return torch.ops.torch_cluster.fps(points, ints(0, 999), tensor(0.001), True)

        points = torch.rand(999, 2) if in_dims[0] is None else torch.rand(999, 2).expand(8, -1, -1)
        return torch.vmap(first, in_dims, randomness=randomness)(points, torch.zeros(8)).unique()

    assert len(starts("same")) == 1 < len(starts("different"))
    with pytest.raises(RuntimeError, match="randomness"):
        starts("error")


@pytest.mark.parametrize("fmt", ["xywh", "cxcywh", "xywhr", "cxcywhr", "xyxyxyxy"])
def test_boxes_in_every_format(fmt):
    native, boxes = (
        ("xyxy", grown.boxes) if fmt in ("xywh", "cxcywh") else ("cxcywhr", grown.rotated)
    )
    check_call(ops.box_iou, (*(ops.box_convert(boxes(n), native, fmt) for n in (2, 3)), fmt))


def test_higher_derivatives_of_a_product_at_zeros():
    src = tensor([0.0, 7, 0, 3, 0], requires_grad=True)
    ours, plain = ops.scatter_mul(src, ints(0, 1, 0, 0, 0))[0], src[0] * src[2] * src[3] * src[4]
    for direction in torch.arange(20.0).view(4, 5):
        ours, plain = (torch.autograd.grad(x, src, create_graph=True)[0] for x in (ours, plain))
        assert torch.equal(ours, plain)
        ours, plain = ours @ direction, plain @ direction
    assert ours != 0


def both_jacobians(function, *boxes):
    return [each(function, (0, 1))(*boxes) for each in (torch.func.jacfwd, torch.func.jacrev)]


def test_both_modes_agree_at_the_kinks_of_an_iou():
    upright = tensor([[0.0, 0, 4, 4], [0, 1, 4, 3], [4, 0, 6, 4], [9, 9, 8, 8], [1, 1, 1, 3]])
    rotated = tensor([[0.0, 0, 4, 2, 0], [1, 0, 2, 2, 90], [3, 0, 2, 2, -180], [0, 1, -4, -2, 720]])
    rotated = torch.cat([rotated, tensor([[0, 0, 0, 2, 0], [0, math.nan, 2, 2, 0]])])
    torch.testing.assert_close(*both_jacobians(ops.box_iou, upright[:3], upright))
    torch.testing.assert_close(*both_jacobians(ops.box_iou_rotated, rotated, rotated))


@pytest.mark.parametrize("angles", [(0, 90, 180, -90), (30, 120, -150), (0, 45, 135)])
def test_rotated_boxes_whose_sides_coincide(angles):
    """Both modes agree, and moving both boxes together changes nothing."""
    places, sizes = torch.randint(3, (30, 2)), torch.randint(1, 4, (30, 2))
    boxes = torch.cat(
        [places, sizes, tensor(angles)[torch.randint(len(angles), (30, 1))]], 1
    ).double()
    forward, backward = both_jacobians(ops.box_iou_rotated, boxes, boxes)
    torch.testing.assert_close(forward, backward)
    assert (backward[0] + backward[1])[..., :2].sum(2).abs().max() < 1e-12
    assert backward[0].diagonal().abs().max() < 1e-12


@pytest.mark.parametrize("function", [ops.box_iou, ops.box_iou_rotated])
def test_the_tangent_of_an_iou_at_the_ends_of_the_range(function):
    for unit, squares in scaled_squares(function is ops.box_iou_rotated):
        forward, backward = both_jacobians(function, *squares.split(1))
        for ours, exact in zip(forward, backward):
            torch.testing.assert_close(ours[..., :4] * unit, exact[..., :4] * unit)


def test_padding_boxes_leave_the_hessian_of_the_others_alone():
    boxes, others = grown.boxes(2).double(), grown.boxes(3).double()
    padding = tensor([[0.0] * 4, [math.nan] * 4])

    def loss(boxes, pad):
        return ops.box_iou(torch.cat([boxes, pad]), torch.cat([others, pad]))[:2, :3].pow(2).sum()

    for outer in torch.func.jacfwd, torch.func.jacrev:
        hessian = outer(torch.func.jacrev(loss))
        torch.testing.assert_close(hessian(boxes, padding), hessian(boxes, padding[:0]))


def test_rois_have_no_derivative_in_either_mode():
    pixels, rois = grown.image(3), grown.rois(2)
    for pool in ops.roi_align, ops.roi_pool:
        for jacobian in torch.func.jacfwd, torch.func.jacrev:
            assert not jacobian(pool, 1)(pixels, rois, 2).any()


def test_ignored_entries_stay_ignored_under_vmap():
    """They fall between the samples of the folded call."""
    ptr, src = ints(1, 3).expand(2, 2), tensor([math.nan, 1, 2, math.inf])

    def loss(src, ptr):
        product = ops.spmm(ptr, ints(0, 1, 2, 3), src, src[:, None])
        return product.sum() + ops.softmax_csr(src, ptr).pow(2).sum()

    gradients = torch.vmap(torch.func.grad(loss), (None, 0))(src, ptr)
    torch.testing.assert_close(gradients, torch.func.grad(loss)(src, ptr[0]).expand(2, 4))
    assert gradients.isfinite().all()


def test_an_index_never_reaches_the_next_sample():
    col, dense = ints(0, 2, 0, 1).view(2, 2), torch.ones(2, 2, 1)
    with pytest.raises(RuntimeError, match=r"spmm_sum: col holds 2 at position 1, but .* is 2"):
        torch.vmap(lambda col, dense: ops.spmm(ints(0, 2), col, None, dense))(col, dense)


def test_vmap_within_vmap_of_different_arguments():
    src, index = torch.randn(3, 8), torch.stack([INDEX, INDEX.flip(0)])
    sums = torch.vmap(torch.vmap(ops.scatter_sum, (0, None)), (None, 0))(src, index)
    torch.testing.assert_close(sums, torch.stack([ops.scatter_sum(src, each) for each in index]))
    uneven = torch.stack([index, torch.stack([INDEX, INDEX // 2])])
    with pytest.raises(
        RuntimeError, match=r"scatter_sum: under vmap, index gives .* pass dim_size"
    ):
        torch.vmap(torch.vmap(lambda each: ops.scatter_sum(src, each)))(uneven)


def test_vmap_of_results_that_differ_in_size():
    boxes = tensor([[[0.0, 0, 1, 1], [0, 0, 1, 1]], [[0, 0, 1, 1], [2, 2, 3, 3]]])
    with pytest.raises(RuntimeError, match=r"nms: under vmap, .* \[1\] for one sample, but \[2\]"):
        torch.vmap(lambda each: ops.nms(each, torch.ones(2), 0.5))(boxes)


def test_an_extreme_product_that_was_made_without_gradients_in_mind():
    (rowptr, col), dense = grown.graph(5).values(), torch.randn(2, 5, 3, requires_grad=True)
    mapped = torch.vmap(lambda each: ops.spmm(rowptr, col, None, each, "max"))(dense)
    grads = [
        torch.autograd.grad(x.sum(), dense)
        for x in (mapped, ops.spmm(rowptr, col, None, dense, "max"))
    ]
    torch.testing.assert_close(*grads)


def energy(src):
    return ops.scatter_mean(ops.scatter_softmax(src, INDEX) * src, INDEX).pow(3).sum()


def test_the_older_ways_to_a_hessian():
    src = torch.randn(8).double()
    expected = torch.func.hessian(energy)(src)
    for strategy in "reverse-mode", "forward-mode":
        options = dict(vectorize=True, outer_jacobian_strategy=strategy)
        torch.testing.assert_close(
            torch.autograd.functional.hessian(energy, src, **options), expected
        )


def test_forward_mode_through_a_checkpointed_backward_pass():
    src, direction = torch.randn(8).double().requires_grad_(), torch.randn(8).double()
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(src, direction)
        total = checkpoint(lambda: energy(dual), use_reentrant=False)
        product = forward_ad.unpack_dual(torch.autograd.grad(total, src)[0]).tangent
    torch.testing.assert_close(product, torch.func.hessian(energy)(src) @ direction)


def test_no_grad_stops_one_level_only():
    def inner(src):
        with torch.no_grad():
            weights = ops.scatter_sum(src, INDEX)
        return (weights * ops.scatter_sum(src, INDEX)).sum()

    src = torch.randn(8)
    assert not torch.func.jacrev(torch.func.grad(inner))(src).any()
    assert torch.equal(torch.func.hessian(inner)(src), (INDEX[:, None] == INDEX).float())


def test_a_result_and_its_tangent_are_freed_with_the_last_name():
    src = torch.randn(8, requires_grad=True)
    gc.disable()
    try:
        with forward_ad.dual_level():
            result = ops.scatter_sum(forward_ad.make_dual(src, src), INDEX)
            alive = weakref.ref(result)
            del result
            assert alive() is None
    finally:
        gc.enable()
