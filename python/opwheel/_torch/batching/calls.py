"""What the rules of every family share."""

from __future__ import annotations

from typing import Any, Callable, TypeVar

import torch
from torch import Tensor

Rule = TypeVar("Rule", bound=Callable[["Call"], Any])

_functorch: Any = getattr(torch._C, "_functorch", None)

RULES: dict[str, Callable[[Call], Any]] = {}


class RefusedError(Exception):
    """vmap cannot do it. The text lacks the op's name, which the caller adds."""


def rule(*ops: str) -> Callable[[Rule], Rule]:
    """The function gives the op's results, with the batch in front."""

    def add(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return add


def _map(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(_map(function, each) for each in value)
    return function(value) if isinstance(value, Tensor) else value


class Call:
    """An op's arguments by name, as the innermost vmap passes them."""

    def __init__(self, op: Any, given: dict[str, Any]) -> None:
        self.op, self.given = op, given
        interpreter = _functorch.peek_interpreter_stack()
        self.level = interpreter.level()
        self.size: int = _functorch.CVmapInterpreterPtr(interpreter).batchSize()

    def is_mapped(self, *names: str) -> bool:
        """Whether any of them is. A name that the op lacks is not."""
        found: list[Any] = []
        _map(found.append, [self.given.get(name) for name in names])
        return any(_functorch._unwrap_batched(each, self.level)[1] is not None for each in found)

    def _in_front(self, tensor: Tensor, expand: bool) -> Tensor:
        whole, dim = _functorch._unwrap_batched(tensor, self.level)
        if dim is not None:
            return whole.movedim(dim, 0)
        return tensor.expand(self.size, *tensor.shape) if expand else tensor

    def __getitem__(self, name: str) -> Any:
        """With the batch in front, if it is mapped."""
        return _map(lambda tensor: self._in_front(tensor, False), self.given[name])

    def whole(self, name: str) -> Any:
        """With the batch in front in any case."""
        return _map(lambda tensor: self._in_front(tensor, True), self.given[name])

    def once(self, name: str) -> Tensor:
        """With the batch in front if it is mapped, and else with a 1."""
        return self[name] if self.is_mapped(name) else self.given[name].unsqueeze(0)

    def rank(self, name: str) -> int:
        """That of one sample."""
        return self.given[name].dim()

    def sample(self, i: int) -> list[Any]:
        def own(tensor: Tensor) -> Tensor:
            whole, dim = _functorch._unwrap_batched(tensor, self.level)
            return tensor if dim is None else whole.select(dim, i)

        return _map(own, list(self.given.values()))

    def run(self, **changes: Any) -> Any:
        """Each other tensor goes whole. A change for an argument that the op lacks is left out."""
        return self.op(*(changes[x] if x in changes else self.whole(x) for x in self.given))

    def wrapped(self, results: Any) -> Any:
        return _map(lambda tensor: _functorch._add_batch_dim(tensor, 0, self.level), results)


def require(holds: bool) -> None:
    """For what the folded call would let pass: Note [Rules for vmap]."""
    if not holds:
        raise ValueError("a sample is bad")


def steps(call: Call, like: Tensor, step: int) -> Tensor:
    """0, step, 2 * step, ... along the batch in front of `like`."""
    numbers = torch.arange(call.size, device=like.device) * step
    return numbers.view(call.size, *[1] * (like.dim() - 1))


def is_below(indices: Tensor, size: int) -> Tensor:
    require(indices.dtype in (torch.int64, torch.int32))
    return (indices >= 0) & (indices < size)


def shifted(call: Call, indices: Tensor, are_good: Tensor, step: int) -> Tensor:
    """Each sample's go `step` further. Bad ones become negative."""
    return torch.where(are_good, indices.long(), -1 - call.size * step) + steps(call, indices, step)


def joined_pointers(call: Call, name: str, size: int) -> tuple[Tensor, Tensor]:
    """From each sample's into `size` elements, those into all; and which elements are in a run.

    Each sample gains a run at its end, which takes up the elements that are in none.
    """
    require(call.rank(name) == 1)
    pointers = call.once(name)
    elements = torch.arange(size, device=pointers.device)
    is_in_run = (elements >= pointers[:, 0, None]) & (elements < pointers[:, -1, None])
    joined = shifted(call, pointers, is_below(pointers, size + 1), size).flatten()
    return torch.cat([joined, elements.new_full([1], call.size * size)]), is_in_run


def everywhere(holds: Tensor) -> bool:
    """Also in each sample of the vmaps further out."""
    while _functorch.is_functorch_wrapped_tensor(holds):
        holds = _functorch.get_unwrapped(holds)
    return bool(holds.all())
