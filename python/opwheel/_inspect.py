"""`opwheel inspect`: the custom ops that a model file needs, and which of them we lack."""

from __future__ import annotations

from pathlib import Path

from ._model_files import named_ops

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


def our_schemas() -> list[str]:
    """From a file, since the library cannot be loaded without torch."""
    lines = Path(__file__).with_name("schemas.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def custom_ops(model: Path) -> dict[str, bool]:
    """Each op or class that is not torch's own, and whether opwheel has it."""
    ours = {schema.partition("(")[0] for schema in our_schemas()}
    custom = (name for name in named_ops(model) if name.partition("::")[0] not in _TORCH_NAMESPACES)
    return {name: name in ours for name in sorted(custom)}


def render_ops(ops: dict[str, bool]) -> str:
    if not ops:
        return "It needs no custom op."
    lines = [f"{'ok' if present else 'MISSING':<9}{name}" for name, present in ops.items()]
    lacking = list(ops.values()).count(False)
    verdict = f"lacks {lacking} of {len(ops)}" if lacking else "has every custom op that it needs"
    return "\n".join([*lines, "", f"opwheel {verdict}."])
