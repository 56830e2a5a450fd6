import os
import re
import sys
from collections import OrderedDict, UserDict, UserList, defaultdict, deque, namedtuple
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np
import pytest
import torch

from opwheel import nested

Stats = namedtuple("Stats", "mean label")


@dataclass(frozen=True)
class Frozen:
    mean: Any
    label: str = field(init=False, default="a")


@dataclass
class Doubling:
    x: Any

    def __post_init__(self):
        self.x = self.x * 2


class Tagged(dict):
    def __init__(self, tag, **items):
        super().__init__(items)
        self.tag = tag


class ByGetattr(dict):
    __getattr__ = dict.__getitem__


class OwnDict(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Mirrored(OrderedDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        setattr(self, key, value)


class Row(list):
    pass


class Ordered(dict):
    def __init__(self, **items):
        self.order = []
        for key, value in items.items():
            self[key] = value

    def __setitem__(self, key, value):
        self.order += [key] * (key not in self)
        super().__setitem__(key, value)

    def __repr__(self):
        return f"{self.order} {super().__repr__()}"


class Split(Mapping):
    def __init__(self, *, split="train", **items):
        self._items, self.split = items, split

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)

    def __repr__(self):
        return f"{self.split} {self._items}"


class Vector(tuple):
    def __new__(cls, *values):
        return super().__new__(cls, values)


@dataclass
class Slotted:
    __slots__ = ("x",)
    x: Any


def by_key(each):
    return each["x"]


def first(each):
    return each[0]


CONTAINERS = {
    "dict": (lambda x: {"x": x, "label": "a", "none": None, "count": 3, "raw": b"b"}, by_key),
    "OrderedDict": (lambda x: OrderedDict(z="a", x=x), by_key),
    "defaultdict": (lambda x: defaultdict(list, x=x), by_key),
    "own constructor": (lambda x: Tagged("tag", x=x), by_key),
    "by __getattr__": (lambda x: ByGetattr(x=x), lambda each: each.x),
    "own __dict__": (lambda x: OwnDict(x=x), lambda each: each.x),
    "mirrored": (lambda x: Mirrored(x=x), lambda each: each.x),
    "with bookkeeping": (lambda x: Ordered(x=x), by_key),
    "own mapping": (lambda x: Split(x=x, split="test"), by_key),
    "own tuple": (lambda x: Vector(x, 2), first),
    "slots": (Slotted, lambda each: each.x),
    "UserDict": (lambda x: UserDict(x=x), by_key),
    "read-only": (lambda x: MappingProxyType({"x": x}), by_key),
    "list": (lambda x: [x, "a"], first),
    "list subclass": (lambda x: Row([x]), first),
    "UserList": (lambda x: UserList([x]), first),
    "deque": (lambda x: deque([x], 5), first),
    "tuple": (lambda x: (x, ()), first),
    "named tuple": (lambda x: Stats(x, "a"), lambda each: each.mean),
    "torch's result": (lambda x: torch.return_types.max((x, x)), lambda each: each.values),
    "frozen dataclass": (Frozen, lambda each: each.mean),
    "dataclass": (lambda x: Doubling(x / 2), lambda each: each.x),
    "namespace": (lambda x: SimpleNamespace(x=x, mean="a"), lambda each: each.x),
    "deep": (lambda x: {"a": [Stats(Frozen(x), "a")]}, lambda each: each["a"][0].mean.mean),
}
each_container = pytest.mark.parametrize("wrap, unwrap", CONTAINERS.values(), ids=CONTAINERS)


@each_container
def test_each_tensor_is_reached_and_the_container_keeps_its_type(wrap, unwrap):
    x = torch.tensor([[1.0, 3.0], [5.0, 9.0]], requires_grad=True)
    original = wrap(x)
    before = unwrap(original)

    averaged = nested.mean(original, 0, keepdim=True)
    assert type(averaged) is type(original)
    assert unwrap(averaged).tolist() == [[3, 6]]
    assert repr(nested.detach(averaged)) == repr(wrap(torch.tensor([[3.0, 6.0]])))
    assert unwrap(nested.cpu(original)) is before
    cloned = unwrap(nested.clone(original))
    assert cloned.equal(x) and cloned.requires_grad and cloned.data_ptr() != before.data_ptr()
    assert unwrap(original) is before and repr(original) == repr(wrap(x))


@each_container
@pytest.mark.parametrize("name", ["cat", "stack"])
def test_joining(wrap, unwrap, name):
    parts = [torch.full((2, 3), float(number)) for number in range(3)]
    containers = [wrap(part) for part in parts]
    joined = getattr(nested, name)(iter(containers), dim=1)
    expected = getattr(torch, name)(parts, dim=1)
    assert type(joined) is type(containers[0])
    assert unwrap(joined).equal(expected)
    assert repr(joined) == repr(wrap(expected))
    assert unwrap(containers[0]).equal(parts[0])


def test_what_a_container_holds_besides_items_is_kept():
    x = torch.ones(1)
    assert nested.clone(Tagged("tag", x=x)).tag == "tag"
    assert nested.clone(deque([x], 5)).maxlen == 5
    own = nested.clone(OwnDict(x=x))
    own.y = 1
    assert own["y"] == 1


def test_what_holds_no_tensor_passes_through():
    leaves = [sys.version_info, os.environ, torch.Size([2]), np.int64(3), np.float64(0.1)]
    assert all(after is before for after, before in zip(nested.mean(leaves, dim=0), leaves))
    assert repr(nested.cat([[float("nan")], [float("nan")]])) == "[nan]"


@dataclass
class Derived:
    x: Any

    def __post_init__(self):
        self.twice = self.x * 2

    @cached_property
    def rows(self):
        return len(self.x)


def test_what_a_dataclass_derives_does_not_go_stale():
    part = Derived(torch.ones(2, requires_grad=True))
    assert part.rows == 2
    joined = nested.detach(nested.cat([part, part]))
    assert (joined.rows, joined.twice.tolist(), joined.twice.requires_grad) == (4, [2] * 4, False)


class Movable:
    def cuda(self, *args, **kwargs):
        return "moved", args, kwargs


def test_objects_with_the_method_are_asked():
    moved = nested.cuda({"a": [Movable(), "text", torch.Tensor]}, 1, non_blocking=True)
    assert moved == {"a": [("moved", (1,), {"non_blocking": True}), "text", torch.Tensor]}
    assert nested.mean([np.array([1.0, 3.0]), 7]) == [2, 7]
    packed = torch.nn.utils.rnn.pack_sequence([torch.ones(2, 1)])
    assert nested.cpu([packed])[0] is packed


class Delegating:
    def __init__(self, x):
        self.x = x

    def detach(self):
        return nested.detach(self)

    @classmethod
    def cat(cls, parts, dim=0):
        return "asked", nested.cat(parts, dim)


def test_a_method_may_hand_its_object_back():
    x = torch.ones(1, 1, requires_grad=True)
    assert not nested.detach([Delegating(Delegating(x))])[0].x.x.requires_grad
    mark, joined = nested.cat([{"a": Delegating(x)}] * 2, dim=1)["a"]
    assert (mark, joined.x.shape) == ("asked", (1, 2))


def test_a_type_registers_its_own_cat():
    class Graph:
        def __init__(self, nodes):
            self.nodes = nodes

    class Molecule(Graph):
        pass

    @nested.register_cat(Graph)
    def cat_graphs(graphs, extra):
        return Graph(sum(each.nodes for each in graphs) + extra)

    batches = [{"graph": Molecule(1)}, {"graph": Graph(2)}]
    assert nested.cat(batches, 10)["graph"].nodes == 13
    with pytest.raises(ValueError, match="register_stack"):
        nested.stack([Graph(1), Graph(2)])
    nested.register_stack(Graph, len)
    assert nested.stack(batches) == {"graph": 2}
    with pytest.raises(TypeError, match="kind must be a class, got 3"):
        nested.register_cat(3)


def test_keys_may_come_in_another_order_and_tensors_in_another_class():
    one, two = torch.ones(1), torch.nn.Parameter(torch.full((1,), 2.0))
    joined = nested.cat([{"a": one, "b": two}, OrderedDict(b=one, a=two)])
    assert {key: each.tolist() for key, each in joined.items()} == {"a": [1, 2], "b": [2, 1]}


X = torch.ones(2)
PACKED = torch.nn.utils.rnn.pack_sequence([X])


@pytest.mark.parametrize(
    "objs, error, message",
    [
        ([], ValueError, "objs is empty"),
        ({"a": X}, TypeError, "objs must be a list, got a dict"),
        ([{"a": X}, {"a": X}, {}], ValueError, "is an objs[0]['a'], but no objs[2]['a']"),
        ([{"a": X}, {"a": X, "b": X}], ValueError, "is an objs[1]['b'], but no objs[0]['b']"),
        ([{"a": [X]}, {"a": [X, X]}], ValueError, "is an objs[1]['a'][1], but no objs[0]['a'][1]"),
        ([[X], [None]], TypeError, "objs[1][0] is a NoneType, but objs[0][0] is a Tensor"),
        ([[None], [X]], TypeError, "objs[1][0] is a Tensor, but objs[0][0] is a NoneType"),
        ([Stats(X, "a"), Stats(X, "b")], ValueError, "objs[1].label is 'b', but objs[0].label is"),
        ([Frozen(np.ones(2))] * 2, TypeError, "objs[0].mean is a ndarray. Use nested.register_cat"),
        ([[PACKED]] * 2, TypeError, "objs[0][0] is a PackedSequence. Use nested.register_cat"),
        ([{"a": (X,)}, {"a": (X[None],)}], RuntimeError, "at objs[*]['a'][0]: Tensors must have"),
    ],
)
def test_a_mismatch_names_its_path(objs, error, message):
    with pytest.raises(error, match=rf"^nested\.cat: .*{re.escape(message)}"):
        nested.cat(objs)


def test_an_error_in_a_leaf_names_its_path_and_keeps_its_type():
    with pytest.raises(IndexError, match=r"^nested\.mean: at obj\['a'\]\[1\]\.mean: Dimension"):
        nested.mean({"a": [X[None], Stats(X, "a")]}, 1)


def test_a_container_may_repeat_but_not_contain_itself():
    shared = [X]
    assert len(nested.clone([shared, shared])) == 2
    shared.append({"a": shared})
    for call in lambda: nested.cpu(shared), lambda: nested.cat([shared]):
        with pytest.raises(ValueError, match=r"\[1\]\['a'\] is a container that contains itself"):
            call()
