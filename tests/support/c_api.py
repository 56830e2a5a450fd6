"""opwheel.h through ctypes, on the library that this process has loaded."""

import ctypes
import math
from ctypes import byref, c_char_p, c_double, c_int32, c_int64, c_void_p

import torch

import opwheel
from support.calls import Tensors
from support.tensor_bytes import bytes_of, tensor_from

DEFAULT, NONE, TENSOR, INT, FLOAT, BOOL, SEED, STRING, INTS, TENSORS = KINDS = range(10)
DTYPES = {
    torch.uint8: 0,
    torch.int8: 1,
    torch.int16: 2,
    torch.int32: 3,
    torch.int64: 4,
    torch.float16: 5,
    torch.float32: 6,
    torch.float64: 7,
    torch.complex64: 9,
    torch.complex128: 10,
    torch.bool: 11,
    torch.bfloat16: 15,
}

C = ctypes.CDLL(str(opwheel.library_path()))
for name in ("last_error", "schema", "build_info", "argument_name"):
    getattr(C, f"opwheel_{name}").restype = c_char_p


class Items(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("count", c_int64))


class Value(ctypes.Structure):
    class As(ctypes.Union):
        _fields_ = (
            ("integer", c_int64),
            ("real", c_double),
            ("tensor", c_void_p),
            ("items", ctypes.POINTER(Items)),
        )

    _anonymous_ = ("as_",)
    _fields_ = (("kind", c_int64), ("as_", As))


class Failure(Exception):
    pass


def check(status):
    if status != 0:
        assert status == 1
        raise Failure(C.opwheel_last_error().decode())


def borrowed(tensor):
    """An at::Tensor is one pointer, to what Python knows as `_cdata`."""
    return ctypes.pointer(c_void_p(tensor._cdata))


def new(dtype, shape, data):
    handle, sizes = c_void_p(), (c_int64 * len(shape))(*shape)
    check(C.opwheel_tensor_new(dtype, sizes, len(shape), data, c_int64(len(data)), byref(handle)))
    return handle


def copy_in(tensor):
    return new(DTYPES[tensor.dtype], tensor.shape, bytes_of(tensor))


def copy_out(handle):
    code, rank = c_int32(), c_int32()
    check(C.opwheel_tensor_dtype(handle, byref(code)))
    check(C.opwheel_tensor_rank(handle, byref(rank)))
    shape = (c_int64 * rank.value)()
    check(C.opwheel_tensor_shape(handle, shape, rank))
    dtype = next(dtype for dtype, each in DTYPES.items() if each == code.value)
    data = ctypes.create_string_buffer(
        math.prod(shape) * torch.empty(0, dtype=dtype).element_size()
    )
    check(C.opwheel_tensor_read(handle, data, c_int64(len(data))))
    return tensor_from(data.raw, dtype, shape)


def _items_of(kind, item, items, kept):
    data = (item * len(items))(*items)
    kept += [data, ctypes.pointer(Items(ctypes.addressof(data), len(data)))]
    return Value(kind=kind, items=kept[-1])


def _value_of(argument, kept):
    if isinstance(argument, Value):
        return argument
    if argument is None:
        return Value(kind=NONE)
    if torch.is_tensor(argument):
        kept.append(borrowed(argument))
        return Value(kind=TENSOR, tensor=ctypes.cast(kept[-1], c_void_p).value)
    if isinstance(argument, str):
        return _items_of(STRING, ctypes.c_ubyte, argument.encode(), kept)
    if isinstance(argument, Tensors) or (
        isinstance(argument, list) and any(map(torch.is_tensor, argument))
    ):
        return _items_of(TENSORS, c_void_p, [_value_of(x, kept).tensor for x in argument], kept)
    if isinstance(argument, list):
        return _items_of(INTS, c_int64, argument, kept)
    if isinstance(argument, float):
        return Value(kind=FLOAT, real=argument)
    return Value(kind=BOOL if isinstance(argument, bool) else INT, integer=argument)


def _taken(result):
    if result.kind in (STRING, INTS, TENSORS):
        data, count = result.items.contents.data, result.items.contents.count
        item = ctypes.c_ubyte if result.kind == STRING else c_int64
        items = list((item * count).from_address(data))
        assert ctypes.string_at(data + count * ctypes.sizeof(item), 1) == b"\0"
        C.opwheel_items_free(result.items)
        if result.kind == TENSORS:
            return [_taken(Value(kind=TENSOR, tensor=each)) for each in items]
        return bytes(items).decode() if result.kind == STRING else items
    if result.kind != TENSOR:
        scalars = {NONE: None, INT: result.integer, FLOAT: result.real, BOOL: result.integer != 0}
        return scalars[result.kind]
    tensor = copy_out(c_void_p(result.tensor))
    C.opwheel_tensor_free(c_void_p(result.tensor))
    return tensor


def call(op, *arguments, capacity=None):
    capacity = max(C.opwheel_result_count(op.encode()), 0) if capacity is None else capacity
    kept = []
    values = (Value * len(arguments))(*(_value_of(each, kept) for each in arguments))
    results, count = (Value * capacity)(), c_int32()
    try:
        check(C.opwheel_call(op.encode(), values, len(values), results, capacity, byref(count)))
    except Failure:
        assert not any(bytes(results)), "a failure must leave the results untouched"
        raise
    return tuple(map(_taken, results[: count.value]))
