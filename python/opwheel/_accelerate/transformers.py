"""Runs the deformable attention of transformers' models on our op. Nothing here imports it."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from functools import partial
from itertools import accumulate
from operator import index
from types import ModuleType
from typing import Any, Callable

import torch
from torch import Tensor

from .._base.after_import import after_import
from .any_order import Forms, with_any_order
from .detours import Function, add_detour
from .digests import digest_of_function
from .tensors import CPU, is_autocast_on, is_plain, is_plain_float, kept

# Each has a copy of its own.
MODELS = (
    "d_fine deformable_detr deimv2 deprecated.deta deta grounding_dino lw_detr mask2former "
    "mm_grounding_dino omdet_turbo oneformer pp_doclayout_v2 pp_doclayout_v3 pp_doclayout_v4 "
    "rf_detr rt_detr rt_detr_v2"
)

_ours = torch.ops.opwheel
_lock = threading.Lock()
_replaced: list[str] = []


def _as_computed(value: Any, locations: Any, weights: Any) -> tuple[Tensor, ...] | None:
    """Under autocast, grid_sample widens `value`, and its result widens the weights."""
    if not (is_plain(value) and is_plain_float(locations) and is_plain(weights)):
        return None
    if is_autocast_on():
        narrow = torch.float16, torch.bfloat16
        value, weights = (x.float() if x.dtype in narrow else x for x in (value, weights))
    if not value.dtype == locations.dtype == weights.dtype or value.dim() != 4:
        return None
    return value, locations, weights


def _attend(
    plain: Callable[[Tensor, Tensor, Tensor], Tensor],
    operands: tuple[Any, Any, Any],
    shapes: Iterable[Any],
    points: list[int] | None = None,
) -> Tensor | None:
    """With `points`, a count for each level, the operands have one axis for all their samples."""
    tensors = _as_computed(*operands)
    if tensors is None:
        return None
    sides = [(index(height), index(width)) for height, width in shapes]
    *starts, pixels = accumulate((height * width for height, width in sides), initial=0)
    if pixels != tensors[0].size(1):
        return None
    levels = [torch.tensor(each, dtype=torch.int64, device=CPU) for each in (sides, starts)]
    if points is not None:
        if len(points) != len(sides) or tensors[1].dim() != 5 or tensors[2].dim() != 4:
            return None
        # Each sample becomes a level of one point.
        own = [level for level, count in enumerate(points) for _ in range(count)]
        levels = [each[own] for each in levels]

    def arguments(value: Tensor, *samples: Tensor) -> tuple[Tensor, ...]:
        return value, *levels, *(x if points is None else x.unsqueeze(4) for x in samples)

    def gradients(grad: Tensor, *saved: Tensor) -> tuple[Tensor, ...]:
        found = _ours._ms_deform_attn_backward(grad, *arguments(*saved))
        return tuple(each.view_as(like) for each, like in zip(found, saved))

    forms = Forms(lambda *given: _ours.ms_deform_attn(*arguments(*given)), gradients, plain)
    if not any(each.requires_grad for each in tensors):
        return forms.ours(*tensors)
    return with_any_order(forms, *map(kept, tensors))


# After the original, each has the parameters of the function that it stands for.


def _as_function(
    original: Function,
    value: Any,
    value_spatial_shapes: Any,
    sampling_locations: Any,
    attention_weights: Any,
) -> Tensor | None:
    return _attend(
        lambda value, *samples: original(value, value_spatial_shapes, *samples),
        (value, sampling_locations, attention_weights),
        value_spatial_shapes,
    )


def _as_second_function(
    original: Function,
    value: Any,
    value_spatial_shapes: Any,
    sampling_locations: Any,
    attention_weights: Any,
    num_points_list: Any,
    method: Any = "default",
) -> Tensor | None:
    if method != "default":
        return None
    return _attend(
        lambda value, *samples: original(value, value_spatial_shapes, *samples, num_points_list),
        (value, sampling_locations, attention_weights),
        value_spatial_shapes,
        num_points_list,
    )


def _as_layer(
    original: Function,
    self: Any,
    value: Any,
    value_spatial_shapes: Any,
    value_spatial_shapes_list: Any,
    level_start_index: Any,
    sampling_locations: Any,
    attention_weights: Any,
    im2col_step: Any,
) -> Tensor | None:
    levels = value_spatial_shapes, value_spatial_shapes_list, level_start_index
    return _attend(
        lambda value, *samples: original(self, value, *levels, *samples, im2col_step),
        (value, sampling_locations, attention_weights),
        value_spatial_shapes_list,
    )


# Each form's attempt, and the digests that it has from 4.40 to 5.27.
FORMS: dict[str, tuple[Function, str]] = {
    "multi_scale_deformable_attention": (
        _as_function,
        "52fe302b9a cc29b7c4e0 7eb502de89 a3177770ee 101ff3b801",
    ),
    "multi_scale_deformable_attention_v2": (
        _as_second_function,
        "907983a531 74e7eb7c9c c48df1f025",
    ),
    "MultiScaleDeformableAttention": (_as_layer, "e1b8673e50 15b6781621"),
}


def _with_original(attempt: Function, function: Any, /, *given: Any, **named: Any) -> Any:
    return attempt(function.__wrapped__, *given, **named)


def _replace_in(module: ModuleType) -> None:
    with _lock:
        for name, (attempt, digests) in FORMS.items():
            found = vars(module).get(name)
            function: Any = getattr(found, "forward", found)
            if digest_of_function(function) in digests.split():
                add_detour(function, partial(_with_original, attempt, function))
                _replaced.append(f"{module.__name__}.{name}")


def module_of(model: str) -> str:
    return f"transformers.models.{model}.modeling_{model.rpartition('.')[2]}"


def speed_up(transformers: ModuleType) -> None:
    for model in MODELS.split():
        after_import(module_of(model), _replace_in)


def replaced() -> list[str]:
    return _replaced
