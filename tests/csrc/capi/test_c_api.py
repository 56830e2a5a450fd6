"""opwheel.h's tensors and calls."""

import gc
import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int32, c_int64, c_void_p, create_string_buffer
from pathlib import Path

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

import opwheel
from contract.all_cases import CASES
from contract.case import as_tuple, values
from opwheel import ops
from opwheel._base.op_table import recorded_signatures
from opwheel._torch.table import find_overload
from support import c_api
from support.c_api import DEFAULT, SEED, TENSOR, C, Failure, Value, borrowed, call, check
from support.calls import first_dtype, in_order
from tools.host_packages.reference import PAGE, reference_page
from tools.host_packages.typed_ops import typed_ops

SRC, INDEX = torch.tensor([1.0, 5.0, 2.0]), torch.tensor([0, 0, 1])
INFO = json.loads(C.opwheel_build_info())


def test_the_version_is_the_header_s():
    header = (Path(opwheel.__file__).parent / "include/opwheel.h").read_text()
    stated = int(re.search(r"#define OPWHEEL_API_VERSION (\d+)", header)[1])
    assert C.opwheel_api_version() == INFO["api"] == stated


@pytest.mark.completeness
def test_what_make_schemas_writes_is_current():
    listed = itertools.takewhile(bool, map(C.opwheel_schema, itertools.count()))
    assert sorted(map(bytes.decode, listed)) == sorted(x["schema"] for x in recorded_signatures())
    assert C.opwheel_schema(-1) is None
    assert PAGE.read_text() == reference_page(typed_ops())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_reaches_every_op(case):
    for sample in itertools.islice(case.samples(first_dtype(case)), 4):
        declared = getattr(torch.ops.opwheel, case.op).default._schema.arguments
        arguments = [
            value if argument.name in sample else Value(kind=DEFAULT)
            for argument, value in zip(declared, in_order(case.op, sample))
        ]
        expected = as_tuple(getattr(torch.ops.opwheel, case.op)(**sample))
        torch.testing.assert_close(as_tuple(call(case.op, *arguments)), expected, rtol=0, atol=0)


@pytest.mark.completeness
def test_knows_every_name():
    assert (C.opwheel_result_count(b"none"), C.opwheel_argument_name(b"none", 0)) == (-1, None)
    assert (C.opwheel_result_count(None), C.opwheel_argument_name(b"nms", -1)) == (-1, None)
    for name in (each["name"] for each in recorded_signatures()):
        schema = find_overload(name)._schema
        count, names = len(schema.returns), [each.name.encode() for each in schema.arguments]
        assert C.opwheel_result_count(name.encode()) == count
        given = [C.opwheel_argument_name(name.encode(), i) for i in range(len(names) + 1)]
        assert given == [*names, None]
        with pytest.raises(Failure, match=f"^{name}: gives {count} results, but capacity is 0"):
            call(name, capacity=0)


def test_upstream_names_with_their_defaults_and_out():
    points = torch.rand(9, 2)
    # This one has a default with a fraction.
    picked = call("pyg::fps", points, torch.tensor([0, 9]), Value(kind=DEFAULT), False)
    assert picked[0].tolist() == ops.fps(points, ratio=0.5, random_start=False).tolist()
    out = torch.tensor([10.0, 20.0])
    assert call("torch_scatter::scatter_sum", SRC, INDEX, 0, out, None)[0].tolist() == [16, 22]
    assert out.tolist() == [16, 22]
    assert call("torchvision::_cuda_version") == (-1,)


def test_an_int_does_for_a_float_and_a_null_handle_for_none():
    assert call("nms", torch.tensor([[0.0, 0, 1, 1]] * 2), torch.ones(2), 1)[0].tolist() == [0, 1]
    assert call("scatter_sum", SRC, INDEX, 0, Value(kind=TENSOR))[0].tolist() == [6, 2]


def test_a_seed_comes_from_torch_s_generator():
    points = torch.rand(10_000, 2)
    torch.manual_seed(3)
    (actual,) = call("fps", points, None, None, None, None, 2, Value(kind=SEED))
    torch.manual_seed(3)
    assert actual.tolist() == ops.fps(points, count=2).tolist()


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_arguments_are_only_borrowed():
    src = SRC.clone()
    alive = StorageWeakRef(src.storage())
    call("scatter_sum", src, INDEX)
    with pytest.raises(Failure):
        call("scatter_sum", src, INDEX, True)
    assert src.tolist() == SRC.tolist() and not alive.expired()
    del src
    gc.collect()
    assert alive.expired()


def test_a_view_that_stands_for_the_negative_of_its_memory():
    negated = torch.complex(SRC, SRC).conj().imag[:1]
    assert negated.is_neg() and negated.is_contiguous()
    assert c_api.copy_out(borrowed(negated)).tolist() == [-SRC[0]]
    assert call("scatter_sum", negated, INDEX[:1])[0].sum() == -SRC[0]


def test_a_view_that_stands_for_the_conjugate_of_its_memory():
    conjugate = torch.tensor([1 + 2j, 3 - 4j]).conj()
    assert call("scatter_sum", conjugate, torch.tensor([0, 0]))[0].tolist() == [4 + 2j]


@pytest.mark.parametrize("start", [0, 1])
def test_zeros_without_memory(start):
    zeros = torch._efficientzerotensor([4])[start:]
    with pytest.raises(Failure, match="opwheel_tensor_read: tensor has no memory"):
        c_api.copy_out(borrowed(zeros))


def test_a_gradient_is_recorded_or_refused():
    src, out = SRC.clone().requires_grad_(), torch.zeros(2)
    arguments = "torch_scatter::scatter_max", src, INDEX, 0, out, None
    assert C.opwheel_has_gradients() == INFO["gradients"]
    if INFO["gradients"]:
        call(*arguments)
        assert torch.autograd.grad(out.sum(), src)[0].tolist() == [0, 1, 1]
    else:
        with pytest.raises(Failure, match="src requires a gradient, and the stable library"):
            call(*arguments)
    with torch.no_grad():
        assert call("scatter_sum", src, INDEX)[0].tolist() == [6, 2]
    # nms has no gradient to lose.
    assert call("nms", torch.zeros(3, 4), src, 0.5)[0].tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "src is missing, and has no default"),
        ([SRC, Value(kind=DEFAULT)], "index is missing, and has no default"),
        ([None, INDEX], "src must be a tensor, but is None"),
        ([Value(kind=TENSOR), INDEX], "src must be a tensor, but is a null handle"),
        ([Value(kind=SEED), INDEX], "src must be a tensor, but is a request for a seed"),
        ([Value(kind=77), INDEX], "src has the kind 77, which is not an opwheel_kind"),
        ([SRC, INDEX, 0.5], "dim must be an int, but is the float 0.5"),
        ([SRC, INDEX, True], "dim must be an int, but is true"),
        ([SRC, INDEX, SRC], "dim must be an int, but is a tensor"),
        ([SRC, INDEX, 0, 5], "initial must be a tensor or None, but is the int 5"),
        ([SRC, INDEX, 0, None, 2, 0], "got 6 arguments, but is opwheel::scatter_sum(Tensor src, "),
        ([SRC, INDEX, 0, None, 1], "index holds 1 at position 2, but dim_size is 1"),
        ([SRC.to("meta"), INDEX], "src is on meta"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(Failure, match=re.escape(f"opwheel::scatter_sum: {message}")):
        call("scatter_sum", *arguments)


def test_bad_calls():
    results = (Value * 1)()
    for arguments, message in [
        ((None, None, 0, results, 1, None), "opwheel_call: op is NULL"),
        ((b"aten::add", None, 0, results, 1, None), "opwheel_call: op is 'aten::add', but"),
        ((b"nms", None, 3, results, 1, None), "opwheel::nms: arguments is NULL"),
        ((b"nms", None, -1, results, 1, None), "opwheel::nms: got -1 arguments"),
        ((b"cuda_version", None, 0, None, 1, None), "opwheel::cuda_version: results is NULL"),
    ]:
        with pytest.raises(Failure, match=message):
            check(C.opwheel_call(*arguments))
    check(C.opwheel_call(b"cuda_version", None, 0, results, 1, None))
    assert results[0].integer == -1


def test_the_message_belongs_to_the_thread():
    def fail_with(name):
        assert C.opwheel_last_error() == b""
        with pytest.raises(Failure, match=name):
            call(name)

    with pytest.raises(Failure):
        call("here")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fail_with, "elsewhere").result()
    assert b"'here'" in C.opwheel_last_error()


@pytest.mark.parametrize("dtype", c_api.DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4)], ids=str)
def test_make_read_and_free(dtype, shape):
    tensor = values(dtype, *shape)
    handle = c_api.copy_in(tensor)
    torch.testing.assert_close(c_api.copy_out(handle), tensor, rtol=0, atol=0)
    C.opwheel_tensor_free(handle)
    # From the other side too, so that a wrong number for the dtype cannot cancel out.
    for own in (tensor, tensor.permute(*range(len(shape))[::-1]) if shape else tensor):
        torch.testing.assert_close(c_api.copy_out(borrowed(own)), own, rtol=0, atol=0)


def test_any_byte_but_0_is_true():
    handle, data = c_api.new(11, [3], b"\x00\xff\x02"), create_string_buffer(3)
    check(C.opwheel_tensor_read(handle, data, c_int64(3)))
    C.opwheel_tensor_free(handle)
    assert data.raw == b"\x00\x01\x01"


def test_bad_tensors():
    made, room, number = c_void_p(1), (c_int64 * 1)(), byref(c_int32())
    matrix, none, eight = torch.zeros(2, 1), c_int64(0), c_int64(8)
    sparse, foreign = matrix.to_sparse(), torch.quantize_per_tensor(matrix, 1.0, 0, torch.qint8)
    for function, arguments, message in [
        ("new", (99, room, 1, None, none, byref(made)), "dtype is 99, which is not"),
        ("new", (6, None, 1, None, none, byref(made)), "shape is NULL"),
        ("new", (6, room, -1, None, none, byref(made)), "rank must not be negative, but is -1"),
        ("new", (7, None, 0, None, eight, byref(made)), "data is NULL"),
        ("new", (6, room, 1, None, none, None), "tensor is NULL"),
        ("rank", (None, number), "tensor is NULL"),
        ("rank", (borrowed(matrix), None), "rank is NULL"),
        ("dtype", (borrowed(foreign), number), "tensor must be .* but is an unsupported dtype"),
        ("shape", (borrowed(matrix), room, 1), r"capacity is 1, but the tensor has shape \[2, 1\]"),
        ("read", (borrowed(matrix), room, c_int64(4)), "data has 4 bytes, but float32 .* takes 8"),
        ("read", (borrowed(matrix), None, eight), "data is NULL"),
        ("read", (borrowed(sparse), room, eight), "tensor must be a dense tensor"),
    ]:
        with pytest.raises(Failure, match=f"^opwheel_tensor_{function}: {message}"):
            check(getattr(C, f"opwheel_tensor_{function}")(*arguments))
    assert made.value is None
    for shape, message in [([2, -1], "no size may be negative"), ([2**40] * 2, "is too large")]:
        with pytest.raises(Failure, match=message):
            c_api.new(6, shape, b"")
    C.opwheel_tensor_free(None)
