"""Lists, strings, optional and several differentiable results, on the ops of probe.cpp."""

import gc
import json

import pytest
import torch
from torch import tensor
from torch.autograd import forward_ad, grad

from opwheel._torch.fakes import supports_compilers
from opwheel._torch.loader import load_ops
from support import c_api
from support.c_api import SEED, C, Failure, Value
from support.processes import run_python

OPS = torch.ops.opwheel
ROUTES = dict(by_schema=lambda op, *given: getattr(OPS, op)(*given), by_c_api=c_api.call)
each_route = pytest.mark.parametrize("call", ROUTES.values(), ids=ROUTES)


def leaves(count):
    return [torch.randn(i + 1, dtype=torch.float64, requires_grad=True) for i in range(count)]


@each_route
def test_lists_and_a_string_go_in_and_come_out(call):
    parts = [tensor([1.0, 2]), tensor([[3.0]]), tensor(1.0)]
    scaled, squares, first, sizes, sign = call("probe_scale", parts, [10, 2**40], "minus")
    assert [each.tolist() for each in scaled] == [[-10, -20], [[-3 * 2**40]], -10]
    assert (squares.item(), first.tolist(), sizes, sign) == (15, [1, 2], [2, 1, 1], "minus!")


@each_route
def test_defaults_and_empty_lists(call):
    scaled, *_, sign = call("probe_scale", [tensor(1.0)] * 2)
    assert ([each.item() for each in scaled], sign) == ([2, -1], "plus!")
    scaled, _, first, sizes, _ = call("probe_scale", c_api.Tensors())
    assert (scaled, first, sizes) == ([], None, [])


@each_route
@pytest.mark.parametrize(
    "given",
    [(None, False, None, None), (-2.5, True, "", []), (0.0, True, "größe\0…", [-(2**63), 7])],
)
def test_optional_values_come_back_as_they_were(call, given):
    assert call("probe_echo", torch.ones(3), *given) == (3, *given)
    assert call("probe_echo", torch.ones(3)) == (3, 0.1, True, None, None)


@each_route
def test_each_tensor_of_a_list_is_checked(call):
    with pytest.raises((RuntimeError, Failure), match=r"probe_scale: parts\[1\] is on meta"):
        call("probe_scale", [torch.ones(2), torch.ones(2, device="meta")])


@each_route
def test_a_nul_in_a_string_does_not_cut_the_message(call):
    with pytest.raises((RuntimeError, Failure), match=r"but is 'plus\\0x'"):
        call("probe_scale", [torch.ones(1)], [1], "plus\0x")


def test_bad_lists_in_the_c_api():
    def items(kind, count):
        return Value(kind=kind, items=c_api.ctypes.pointer(c_api.Items(None, count)))

    parts = [torch.ones(1)]
    for arguments, message in [
        ([[1]], "parts must be a list of tensors, but is a list of ints"),
        ([parts, "two"], "factors must be a list of ints, but is a string"),
        ([parts, [1], parts], "sign must be a string, but is a list of tensors"),
        ([[*parts, None]], r"parts\[1\] must be a tensor, but is None"),
        ([Value(kind=c_api.TENSORS)], "parts has NULL for its opwheel_items"),
        ([parts, items(c_api.INTS, -1)], "factors has the count -1"),
        ([parts, items(c_api.INTS, 2)], "factors has the count 2, but its data is NULL"),
    ]:
        with pytest.raises(Failure, match=f"opwheel::probe_scale: {message}"):
            c_api.call("probe_scale", *arguments)


def test_the_c_api_records_a_gradient_in_a_list_or_refuses():
    arguments = "probe_scale", [torch.ones(1).double(), *leaves(1)]
    if json.loads(C.opwheel_build_info())["gradients"]:
        assert len(c_api.call(*arguments)[0]) == 2
    else:
        with pytest.raises(Failure, match="parts requires a gradient"):
            c_api.call(*arguments)


def differentiable_results(*parts):
    scaled, squares, *_ = OPS.probe_scale(parts, [3, -2], "minus")
    return (*scaled, squares)


def test_gradients_of_twelve_inputs_through_each_result_alone():
    assert torch.autograd.gradcheck(differentiable_results, leaves(12))


def test_gradients_of_several_results_add_up():
    a, b, c = leaves(3)
    _, second, _, squares = differentiable_results(a, b.detach(), c)
    from_a, from_c = grad(second.sum() + squares, [a, c])
    torch.testing.assert_close((from_a, from_c), (2 * a, 2 * c))
    first, _, _, squares = differentiable_results(a, b, c)
    torch.testing.assert_close(grad(first.sum() + 5 * squares, [a, b]), (10 * a - 3, 10 * b))

    one, other = OPS.probe_twice(a)
    assert grad(2 * one + 3 * other, a, retain_graph=True)[0].tolist() == [5]
    assert grad(3 * other, a)[0].tolist() == [3]


def test_other_results_pass_through_autograd_unchanged():
    assert OPS.probe_scale(leaves(2))[3:] == ([1, 2], "plus!")


def test_a_gradient_that_no_formula_reads_is_an_error():
    _, squares, first, *_ = OPS.probe_scale(leaves(2))
    with pytest.raises(RuntimeError, match="opwheel::probe_scale: result 2 has no derivative"):
        (squares + first.sum()).backward()


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_a_saved_list_is_guarded_and_then_freed():
    parts = [each.clone() for each in leaves(2)]
    squares = OPS.probe_scale(parts)[1]
    parts[1] += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        squares.backward()
    memory = torch.multiprocessing.reductions.StorageWeakRef(parts[0].storage())
    del parts, squares
    gc.collect()
    assert memory.expired()


def test_a_script_may_change_its_list_after_the_call():
    source = """
def total(part: Tensor):
    factors = [3]
    scaled = torch.ops.opwheel.probe_scale([part], factors)[0]
    factors[0] = 7
    return scaled[0].sum(), factors
"""
    (part,) = leaves(1)
    assert grad(torch.jit.CompilationUnit(source).total(part)[0], part)[0].tolist() == [3]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_script_s_list_of_tensors_outlives_the_call(mode):
    source = """
def later(parts: List[Tensor]):
    number = torch.ops.opwheel.probe_draw(parts, 7, torch.tensor(3))
    return parts[0] + torch.ops.opwheel.probe_scale(parts)[1] + parts[0] + number
"""
    with mode():
        assert torch.jit.CompilationUnit(source).later([torch.ones(1)]).tolist() == [6]


def test_a_tangent_in_a_list_is_refused():
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="probe_scale: forward-mode"):
        OPS.probe_scale([torch.ones(1), forward_ad.make_dual(torch.ones(1), torch.ones(1))])


def test_autocast_reaches_into_lists():
    parts = [torch.ones(1).bfloat16(), torch.ones(1)]
    with pytest.raises(RuntimeError, match="each of parts must be bfloat16"):
        OPS.probe_scale(parts)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        scaled, squares, *_ = OPS.probe_scale(parts)
    assert {each.dtype for each in (*scaled, squares)} == {torch.bfloat16}
    assert parts[1].dtype == torch.float32


def test_only_what_an_op_draws_is_a_seed():
    with pytest.raises(Failure, match="seed must be a tensor, but is a request for a seed"):
        c_api.call("probe_echo", Value(kind=SEED))
    parts, drawn = [torch.ones(1)], []
    for _ in range(2):
        torch.manual_seed(1)
        drawn += [*c_api.call("probe_draw", parts, 2**60, Value(kind=SEED))]
        drawn += [*c_api.call("pyg::probe_draw", parts, 2**60)]
    assert drawn[:2] == drawn[2:] and drawn[0] != drawn[1]


def test_torchscript_merges_no_random_calls_of_the_library_s_own_alias():
    code = """
        import ctypes, os, torch
        ctypes.CDLL(os.environ["OPWHEEL_LIBRARY"])
        draw = "torch.ops.pyg.probe_draw([part], 1000000007)"
        unit = torch.jit.CompilationUnit(f"def f(part): return {draw}, {draw}\\n")
        print([len(set(unit.f(torch.ones(1)))) for _ in range(4)])
    """
    result = run_python(code, OPWHEEL_ALIASES="pyg")
    assert result.stdout.strip() == "[2, 2, 2, 2]", result.stderr


def test_the_count_of_operators_has_no_cap():
    assert len(load_ops().table["aliases"]) > 256
    code = """
        import ctypes, itertools, os, torch
        ctypes.CDLL(os.environ["OPWHEEL_LIBRARY"])
        names = map("".join, itertools.product("abcd", repeat=4))
        print(sum(getattr(torch.ops.pyg, f"probe_{x}")(torch.ones(1))[1].item() for x in names))
    """
    result = run_python(code, OPWHEEL_ALIASES="pyg")
    assert result.stdout.strip() == "256.0", result.stderr


def test_an_op_without_a_fake_kernel_does_not_load():
    result = run_python("import opwheel; opwheel.load()")
    assert ("probe_scale has no fake kernel" in result.stderr) == supports_compilers()
