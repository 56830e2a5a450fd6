"""Tells whether a part of PyTorch Geometric is as in a release that we have tested."""

from __future__ import annotations

import functools
import inspect
import sys
from pathlib import Path
from typing import Any

from ..digests import digest_of_function, digest_of_text

_PASSING = "nn.conv.message_passing"
# Each part's module, and the digests that it has from 2.6 to 2.8.
TESTED = {
    "scatter": ("utils._scatter", "9b70b15b3c b801ce2cee"),
    "broadcast": ("utils._scatter", "da5f73228b"),
    "softmax": ("utils._softmax", "57bab0620d e22f6f9bcd"),
    "spmm": ("utils._spmm", "7eb56432ff 7ae544da60"),
    "_spmm": ("edge_index", "9407db63fa"),
    "_scatter_spmm": ("edge_index", "d93b6fbd51"),
    "module_from_template": ("template", "4ff24ec00a"),
    "propagate.jinja": (_PASSING, "feaf617261"),
    "edge_updater.jinja": (_PASSING, "87c4c08777"),
    "collect.jinja": (_PASSING, "c5db5e6014"),
    "MessagePassing.propagate": (_PASSING, "efc6307ff1"),
    "MessagePassing.edge_updater": (_PASSING, "ada3b3846e"),
    "MessagePassing._set_jittable_templates": (_PASSING, "c1519ac22d"),
    "MessagePassing._check_input": (_PASSING, "8f2ec4bf05"),
    "MessagePassing._set_size": (_PASSING, "6d70cfeefb"),
    "MessagePassing._collect": (_PASSING, "03adc6f322"),
    "MessagePassing._lift": (_PASSING, "4b45f2321d"),
    "MessagePassing._index_select": (_PASSING, "1397788f83"),
    "MessagePassing._index_select_safe": (_PASSING, "f1f5260486 3dc3171745"),
    "MessagePassing.aggregate": (_PASSING, "f6cc62e352"),
    "Aggregation.__call__": ("nn.aggr.base", "7a9b6dd862 8fbb94dea5"),
    "Aggregation.reduce": ("nn.aggr.base", "d432039f3f"),
    "SumAggregation.forward": ("nn.aggr.basic", "b7fcf685e7"),
    "MeanAggregation.forward": ("nn.aggr.basic", "b43fa523ee"),
    "MinAggregation.forward": ("nn.aggr.basic", "8457f08306"),
    "MaxAggregation.forward": ("nn.aggr.basic", "7d8fee99ed"),
    "RGCNConv.message": ("nn.conv.rgcn_conv", "a7228881fa"),
    "TransformerConv.message": ("nn.conv.transformer_conv", "ff4adcfc10"),
    "GATv2Conv.edge_update": ("nn.conv.gatv2_conv", "8091185d80"),
}


def _module_of(part: str) -> Any:
    return sys.modules.get(f"torch_geometric.{TESTED[part][0]}")


def full_name(part: str) -> str:
    """As users import it."""
    module = TESTED[part][0].replace(_PASSING, "nn")
    return f"torch_geometric.{module.partition('._')[0]}.{part}"


def find(part: str) -> Any:
    """None if this release lacks it."""
    found = _module_of(part)
    for name in part.split("."):
        found = getattr(found, name, None)
    return found


def class_of(part: str) -> Any:
    return getattr(_module_of(part), part.partition(".")[0])


@functools.cache
def digest_of(part: str) -> str | None:
    """It is first asked before anything is replaced."""
    if not part.endswith(".jinja"):
        return digest_of_function(find(part))
    try:
        file = Path(inspect.getfile(_module_of(part))).with_name(part)
        return digest_of_text(file.read_text(encoding="utf-8"))
    except (OSError, TypeError):
        return None


def are_unchanged(*parts: str) -> bool:
    return all(digest_of(part) in TESTED[part][1].split() for part in parts)
