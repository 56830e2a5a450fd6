"""`opwheel inspect`: the custom ops that a model file needs, and which of them we lack."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from .._base.model_calls import Use
from .._base.model_files import uses_of_ops
from .._base.op_table import CLASS_NAMESPACE, CLASSES, Signature, recorded_signatures

# Where torch itself registers ops and classes.
_TORCH_NAMESPACES = frozenset(
    """
    __backends__ _c10d_functional _c10d_functional_autograd _dtensor _inductor_test _native
    _native_aot _nnapi _quantized _test aten backendutils c10d c10d_functional coor cuda
    debug_mode_ops debugprims device_mesh dist_rpc export flex_gemm flex_lib fsdp higher_order
    inductor inductor_prims mempool metal metal_prepack mkl mkldnn mkldnn_prepacked onednn onnx
    onnx_symbolic prepacked prim prims profiler profiling quantization quantized
    quantized_decomposed rngprims rnn sparse static_runtime streams symm_mem vulkan vulkan_prepack
    xnnpack
    """.split()  # noqa: SIM905
)

_OUR_CLASSES = frozenset(f"{CLASS_NAMESPACE}::{name} (a class)" for name in CLASSES)

# What each type takes, beside its own kind.
_ALSO_TAKES = {"float": "int", "int[]": "list", "Tensor[]": "list"}


def _fits(call: Use, signature: Signature) -> bool:
    if call.arguments is None:
        return True
    unfilled = {each["name"]: each for each in signature["arguments"]}
    for keyword, kind in call.arguments:
        parameter = unfilled.pop(keyword or next(iter(unfilled), ""), None)
        if not parameter:
            return False
        own = parameter["type"]
        if kind not in {"", own, _ALSO_TAKES.get(own), parameter["optional"] and "None"}:
            return False
    has_defaults = all("default" in each for each in unfilled.values())
    return has_defaults and call.results in (None, len(signature["results"]))


def custom_ops(model: Path) -> dict[str, str]:
    """Each op or class that is not torch's own, with "ok", "MISSING" or "MISMATCH"."""
    forms = defaultdict(list)
    for signature in recorded_signatures():
        forms[signature["name"].partition(".")[0]].append(signature)
    states: dict[str, str] = {}
    for use in uses_of_ops(model):
        if use.name.partition("::")[0] in _TORCH_NAMESPACES:
            continue
        if use.name in _OUR_CLASSES or any(_fits(use, form) for form in forms[use.name]):
            states.setdefault(use.name, "ok")
        else:
            states[use.name] = "MISMATCH" if forms[use.name] else "MISSING"
    return dict(sorted(states.items()))


def count_lacking(ops: dict[str, str]) -> int:
    return sum(state != "ok" for state in ops.values())


def render_ops(ops: dict[str, str]) -> str:
    if not ops:
        return "It needs no custom op."
    lines = [f"{state:<9}{name}" for name, state in ops.items()]
    lacking = count_lacking(ops)
    verdict = f"lacks {lacking} of {len(ops)}" if lacking else "has every custom op that it needs"
    lines += ["", f"opwheel {verdict}."]
    if _OUR_CLASSES.intersection(ops):
        lines.append(
            "Its classes need a pinned library: `opwheel path --libtorch DIR` names one for a "
            "host, and in Python opwheel.load_model loads one."
        )
    if "MISMATCH" in ops.values():
        lines.append("MISMATCH: it has the name, but not with this model's arguments or results.")
    return "\n".join(lines)
