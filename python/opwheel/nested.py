"""Tensor methods over nested containers: mappings, lists, tuples, dataclasses and namespaces.

Each container keeps its type, and the input is not changed. An object that has a method of the
function's name is asked. Strings, numbers and other leaves pass through. An error names the path
to the leaf.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Number
from typing import Any, TypeVar

import torch
from torch.nn.utils.rnn import PackedSequence

from ._base.containers import Items, attributes_of, items_of, step_to, with_items

__all__ = [
    "cat",
    "clone",
    "cpu",
    "cuda",
    "detach",
    "mean",
    "register_cat",
    "register_stack",
    "stack",
]

_Value = TypeVar("_Value")
_Join = Callable[..., Any]

_registered: dict[str, dict[type, _Join]] = {"cat": {}, "stack": {}}
# An object's method may call us back on the object itself, which is then taken apart instead.
_being_asked: ContextVar[tuple[int, str] | None] = ContextVar("_being_asked", default=None)


@contextmanager
def _naming_the_path(name: str, path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The error keeps its type, for those who catch an out-of-memory error.
        if error.args and isinstance(error.args[0], str):
            error.args = (f"nested.{name}: at {path}: {error.args[0]}", *error.args[1:])
        raise


@contextmanager
def _asking(value: Any, name: str, path: str) -> Iterator[None]:
    token = _being_asked.set((id(value), name))
    try:
        with _naming_the_path(name, path):
            yield
    finally:
        _being_asked.reset(token)


def _is_handed_back(value: Any, name: str) -> bool:
    return _being_asked.get() == (id(value), name) and not isinstance(value, torch.Tensor)


def _items(value: Any, is_handed_back: bool) -> Items | None:
    items = items_of(value)
    return attributes_of(value) if items is None and is_handed_back else items


def _method(value: Any, name: str, is_container: bool) -> Any:
    # NumPy's numbers and strings have a method called "mean".
    if isinstance(value, (type, Number, str, bytes)) or _is_handed_back(value, name):
        return None
    # So may a container's item or field be called.
    found = getattr(type(value) if is_container else value, name, None)
    return getattr(value, name) if callable(found) else None


def _entering(value: Any, name: str, path: str, outer: tuple[int, ...]) -> tuple[int, ...]:
    if id(value) in outer:
        raise ValueError(f"nested.{name}: {path} is a container that contains itself")
    return (*outer, id(value))


def _each(name: str, obj: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def visit(value: Any, path: str, outer: tuple[int, ...]) -> Any:
        items = _items(value, _is_handed_back(value, name))
        if method := _method(value, name, is_container=items is not None):
            with _asking(value, name, path):
                return method(*args, **kwargs)
        if items is None:
            return value
        outer = _entering(value, name, path, outer)
        done = {key: visit(item, path + step_to(value, key), outer) for key, item in items.items()}
        with _naming_the_path(name, path):
            return with_items(value, items, done)

    return visit(obj, "obj", ())


def cpu(obj: _Value, *args: Any, **kwargs: Any) -> _Value:
    """Moves each tensor to the CPU."""
    return _each("cpu", obj, args, kwargs)


def cuda(obj: _Value, *args: Any, **kwargs: Any) -> _Value:
    """Moves each tensor to a GPU. The other arguments are those of Tensor.cuda."""
    return _each("cuda", obj, args, kwargs)


def detach(obj: _Value) -> _Value:
    """Detaches each tensor from its graph."""
    return _each("detach", obj, (), {})


def clone(obj: _Value, *args: Any, **kwargs: Any) -> _Value:
    """Copies each tensor. Other leaves, NumPy arrays among them, are shared."""
    return _each("clone", obj, args, kwargs)


def mean(obj: Any, *args: Any, **kwargs: Any) -> Any:
    """The mean of each tensor. The other arguments are those of Tensor.mean."""
    return _each("mean", obj, args, kwargs)


def _joiner(first: Any, name: str) -> Any:
    if _being_asked.get() != (id(first), name):
        for kind in type(first).__mro__:
            if kind in _registered[name]:
                return _registered[name][kind]
            if isinstance(vars(kind).get(name), (classmethod, staticmethod)):
                return getattr(type(first), name)
    return getattr(torch, name) if isinstance(first, torch.Tensor) else None


def _require_alike(values: list[Any], name: str, path: str) -> None:
    first = values[0]
    families = torch.Tensor, Mapping, Number, *_registered[name]
    family = next((each for each in families if isinstance(first, each)), None)
    for index, value in enumerate(values):
        if not (isinstance(value, family) if family else type(value) is type(first)):
            raise TypeError(
                f"nested.{name}: objs[{index}]{path} is a {type(value).__name__}, "
                f"but objs[0]{path} is a {type(first).__name__}"
            )


def _require_same_keys(values: list[Any], items: list[Any], name: str, path: str) -> None:
    for index in range(1, len(items)):
        for has, lacks in (0, index), (index, 0):
            for key in (key for key in items[has] if key not in items[lacks]):
                step = step_to(values[has], key)
                raise ValueError(
                    f"nested.{name}: there is an objs[{has}]{path}{step}, "
                    f"but no objs[{lacks}]{path}{step}"
                )


def _common_leaf(values: list[Any], name: str, path: str) -> Any:
    first, advice = values[0], f"Use nested.register_{name} to say how to join such values."
    # Passing one of several equal arrays through would lose rows without a word. And a
    # PackedSequence that is joined field by field makes torch write out of bounds.
    has_rows = getattr(first, "shape", ()) != () or isinstance(first, PackedSequence)
    if has_rows or callable(getattr(first, name, None)):
        raise TypeError(f"nested.{name}: objs[0]{path} is a {type(first).__name__}. {advice}")
    for index, value in enumerate(values):
        both_nan = isinstance(first, Number) and value != value and first != first
        if value is not first and value != first and not both_nan:
            raise ValueError(
                f"nested.{name}: objs[{index}]{path} is {value!r}, "
                f"but objs[0]{path} is {first!r}. {advice}"
            )
    return first


def _join(name: str, objs: Iterable[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def visit(values: list[Any], path: str, outer: tuple[int, ...]) -> Any:
        first = values[0]
        _require_alike(values, name, path)
        if join := _joiner(first, name):
            with _asking(first, name, f"objs[*]{path}"):
                return join(values, *args, **kwargs)
        items: list[Any] = [_items(value, _is_handed_back(first, name)) for value in values]
        if items[0] is None or isinstance(first, PackedSequence):
            return _common_leaf(values, name, path)
        outer = _entering(first, name, f"objs[0]{path}", outer)
        _require_same_keys(values, items, name, path)
        done = {
            key: visit([each[key] for each in items], path + step_to(first, key), outer)
            for key in items[0]
        }
        with _naming_the_path(name, f"objs[*]{path}"):
            return with_items(first, items[0], done)

    if isinstance(objs, (torch.Tensor, Mapping, str)):
        raise TypeError(f"nested.{name}: objs must be a list, got a {type(objs).__name__}")
    values = list(objs)
    if not values:
        raise ValueError(f"nested.{name}: objs is empty")
    return visit(values, "", ())


def cat(objs: Iterable[_Value], *args: Any, **kwargs: Any) -> _Value:
    """Concatenates the tensors of containers that have one structure, as torch.cat does.

    A type with a class method or static method `cat` is asked, with the list. Other leaves must be
    equal in all containers.
    """
    return _join("cat", objs, args, kwargs)


def stack(objs: Iterable[_Value], *args: Any, **kwargs: Any) -> _Value:
    """As cat, with torch.stack."""
    return _join("stack", objs, args, kwargs)


def _register(name: str, kind: type, function: _Join | None) -> Any:
    if not isinstance(kind, type):
        raise TypeError(f"nested.register_{name}: kind must be a class, got {kind!r}")
    if function is None:
        return lambda function: _register(name, kind, function)
    _registered[name][kind] = function
    return function


def register_cat(kind: type, function: _Join | None = None) -> Any:
    """Has cat call `function(values, *args, **kwargs)` for this class and its subclasses.

    Without `function`, it is a decorator.
    """
    return _register("cat", kind, function)


def register_stack(kind: type, function: _Join | None = None) -> Any:
    """As register_cat, for stack."""
    return _register("stack", kind, function)
