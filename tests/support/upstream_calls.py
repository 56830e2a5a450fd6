"""How each upstream name orders the arguments that our ops take by name."""

import torch

_REDUCTIONS = "sum", "mean", "min", "max"
_POOLING = "input rois spatial_scale pooled_height pooled_width"
_SCATTER_FAMILY = {
    **{f"scatter_{r}": "src index dim initial dim_size" for r in (*_REDUCTIONS, "mul")},
    **{f"segment_{r}_coo": "src index initial dim_size" for r in _REDUCTIONS},
    **{f"segment_{r}_csr": "src indptr initial" for r in _REDUCTIONS},
    "gather_coo": "src index initial",
    "gather_csr": "src indptr initial",
}
_SPLINES = {
    "spline_basis": "pseudo kernel_size is_open_spline degree",
    "spline_weighting": "x weight basis weight_index",
}
_SEARCHES = {
    "knn": "x y ptr_x ptr_y k cosine num_workers",
    "radius": "x y ptr_x ptr_y r max_num_neighbors num_workers ignore_same_index",
    "nearest": "x y ptr_x ptr_y",
}
_BY_NAMESPACE = {
    "pyg": {
        **_SCATTER_FAMILY,
        **_SPLINES,
        **_SEARCHES,
        "fps": "src ptr ratio random_start",
        "graclus_cluster": "rowptr col weight",
        "grid_cluster": "pos size start end",
        "softmax_csr": "src ptr dim",
    },
    "torch_cluster": {
        **_SEARCHES,
        "fps": "src ptr ratios random_start",
        "graclus": "rowptr col weight",
        "grid": "pos size start end",
        "random_walk": "rowptr col start walk_length p q",
    },
    "torch_scatter": _SCATTER_FAMILY,
    "torch_sparse": {
        "ind2ptr": "ind size",
        "ptr2ind": "ptr count",
        "non_diag_mask": "row col rows columns offset",
        "spmm_sum": "row rowptr col value colptr csr2csc dense",
        "spmm_mean": "row rowptr col value rowcount colptr csr2csc dense",
        "spmm_min": "rowptr col value dense",
        "spmm_max": "rowptr col value dense",
        "spspmm_sum": "rowptr_a col_a value_a rowptr_b col_b value_b columns",
    },
    "torch_spline_conv": _SPLINES,
    "torchvision": {
        "box_iou_rotated": "boxes1 boxes2",
        "deform_conv2d": (
            "input weight offset mask bias stride_h stride_w pad_h pad_w dilation_h dilation_w "
            "groups offset_groups use_mask"
        ),
        "nms": "boxes scores iou_threshold",
        "ps_roi_align": f"{_POOLING} sampling_ratio",
        "ps_roi_pool": _POOLING,
        "roi_align": f"{_POOLING} sampling_ratio aligned",
        "roi_pool": _POOLING,
    },
}
ORDERS = {
    f"{namespace}::{op}": order.split()
    for namespace, orders in _BY_NAMESPACE.items()
    for op, order in orders.items()
}
_DEFAULTS = dict(dim=-1, offset=0, cosine=False, num_workers=1, ignore_same_index=False)


def twin_of(name):
    op = name.partition("::")[2]
    return {"graclus_cluster": "graclus", "grid": "grid_cluster"}.get(op, op)


def _spelled_out(name, sample):
    """Adds what upstream requires where we do not."""
    if name == "torchvision::deform_conv2d":
        weight, mask, bias = sample["weight"], sample["mask"], sample["bias"]
        return dict(
            sample,
            groups=sample["input"].size(1) // weight.size(1),
            offset_groups=sample["offset"].size(1) // (2 * weight.shape[2:].numel()),
            use_mask=mask is not None,
            mask=weight.new_zeros(len(sample["input"]), 1) if mask is None else mask,
            bias=weight.new_zeros(len(weight)) if bias is None else bias,
        )
    if name == "torch_cluster::nearest":
        return {**{f"ptr_{xy}": torch.tensor([0, len(sample[xy])]) for xy in "xy"}, **sample}
    if name == "torch_cluster::fps" and "ratio" in sample:
        sample = dict(sample)
        sample["ratios"] = torch.tensor(sample.pop("ratio"))
    return dict(sample, random_start="seed" in sample) if name.endswith("::fps") else sample


def upstream_arguments(name, sample):
    """A sample of the twin as the arguments of `name`; or None if that cannot express it."""
    sample = _spelled_out(name, sample)
    if {key for key, value in sample.items() if value is not None} - {"seed", *ORDERS[name]}:
        return None
    return [sample.get(key, _DEFAULTS.get(key)) for key in ORDERS[name]]
