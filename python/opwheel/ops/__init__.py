"""The ops, with the Python signatures of the packages that they replace. All are scriptable.

Importing this registers the opwheel:: ops alone; `opwheel.load()` adds the upstream names.
"""

from .._torch.loader import load_ops as _load_ops
from ._audio import forced_align, lfilter, overdrive, rnnt_loss
from ._box_formats import box_convert
from ._boxes import (
    box_area,
    box_iou,
    box_iou_rotated,
    clip_boxes_to_image,
    generalized_box_iou,
    remove_small_boxes,
)
from ._composite import scatter_log_softmax, scatter_logsumexp, scatter_softmax, scatter_std
from ._deform_attention import ms_deform_attn
from ._deform_conv2d import deform_conv2d
from ._edges import edge_dot, edge_leaky_dot, edge_softmax, edge_sum
from ._fps import fps
from ._gather import gather_coo, gather_csr
from ._generalized_spmm import generalized_rspmm, generalized_spmm, sparse_coo_tensor
from ._graphs import graclus_cluster, random_walk
from ._grid import grid_cluster
from ._index_sort import index_sort
from ._masks import paste_masks
from ._matmul import grouped_matmul, segment_matmul
from ._modules import DeformConv2d, PSRoIAlign, PSRoIPool, RoIAlign, RoIAlignRotated, RoIPool
from ._neighbors import knn, knn_graph, nearest, radius, radius_graph
from ._nms import batched_nms, nms, nms_rotated
from ._periodic import radius_graph_periodic
from ._roi import ps_roi_align, ps_roi_pool, roi_align, roi_align_rotated, roi_pool
from ._sampled import sampled_add, sampled_div, sampled_mul, sampled_sub
from ._sampling import (
    edge_sample,
    ego_k_hop_sample_adj,
    hetero_neighbor_sample,
    hgt_sample,
    neighbor_sample,
    sample_adj,
)
from ._scatter import (
    scatter,
    scatter_add,
    scatter_max,
    scatter_mean,
    scatter_min,
    scatter_mul,
    scatter_sum,
)
from ._segment import (
    segment_add_coo,
    segment_add_csr,
    segment_coo,
    segment_csr,
    segment_max_coo,
    segment_max_csr,
    segment_mean_coo,
    segment_mean_csr,
    segment_min_coo,
    segment_min_csr,
    segment_sum_coo,
    segment_sum_csr,
)
from ._softmax import softmax_csr
from ._spline import spline_basis, spline_weighting
from ._spmm import spmm
from ._spspmm import spspmm_sum
from ._structure import ind2ptr, non_diag_mask, ptr2ind
from ._subgraphs import metis, relabel, relabel_one_hop, saint_subgraph, subgraph

__all__ = [
    "DeformConv2d",
    "PSRoIAlign",
    "PSRoIPool",
    "RoIAlign",
    "RoIAlignRotated",
    "RoIPool",
    "batched_nms",
    "box_area",
    "box_convert",
    "box_iou",
    "box_iou_rotated",
    "clip_boxes_to_image",
    "deform_conv2d",
    "edge_dot",
    "edge_leaky_dot",
    "edge_sample",
    "edge_softmax",
    "edge_sum",
    "ego_k_hop_sample_adj",
    "forced_align",
    "fps",
    "gather_coo",
    "gather_csr",
    "generalized_box_iou",
    "generalized_rspmm",
    "generalized_spmm",
    "graclus_cluster",
    "grid_cluster",
    "grouped_matmul",
    "hetero_neighbor_sample",
    "hgt_sample",
    "ind2ptr",
    "index_sort",
    "knn",
    "knn_graph",
    "lfilter",
    "metis",
    "ms_deform_attn",
    "nearest",
    "neighbor_sample",
    "nms",
    "nms_rotated",
    "non_diag_mask",
    "overdrive",
    "paste_masks",
    "ps_roi_align",
    "ps_roi_pool",
    "ptr2ind",
    "radius",
    "radius_graph",
    "radius_graph_periodic",
    "random_walk",
    "relabel",
    "relabel_one_hop",
    "remove_small_boxes",
    "rnnt_loss",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
    "saint_subgraph",
    "sample_adj",
    "sampled_add",
    "sampled_div",
    "sampled_mul",
    "sampled_sub",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_matmul",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
    "softmax_csr",
    "sparse_coo_tensor",
    "spline_basis",
    "spline_weighting",
    "spmm",
    "spspmm_sum",
    "subgraph",
]

_load_ops()
