"""What a schema does not say about an op: the names of its results, and what it does.

A key may hold {reduce}, and then stands for one op for each reduction that exists.
"""

REDUCTIONS = {"sum": "sum", "mean": "mean", "mul": "product", "min": "minimum", "max": "maximum"}

SUMMARIES = {
    "batched_nms": ("kept", "nms in which only boxes with equal idxs [N] suppress each other."),
    "box_iou": ("iou", "The IoU [N, M] of boxes [N, 4] and [M, 4], each x1, y1, x2, y2."),
    "box_iou_rotated": (
        "iou",
        "The IoU [N, M] of boxes [N, 5] and [M, 5], each cx, cy, width, height, degrees.",
    ),
    "deform_conv2d": (
        "output",
        "A convolution of input [N, C, H, W] whose samples are shifted by offset, and weighted by "
        "mask. Groups that are not given follow from the shapes.",
    ),
    "fps": (
        "picked",
        "Farthest point sampling of src [N, D]. Give one of ratio, ratios (one for each cloud) and "
        "count. Clouds are marked by ptr or by a sorted batch.",
    ),
    "gather_coo": ("output", "For each entry of the sorted index, that group's element of src."),
    "gather_csr": ("output", "Repeats element i of src from indptr[i] up to indptr[i + 1]."),
    "generalized_rspmm_{reduce}": (
        "output",
        "For each row i, the {reduce} over the entries (i, j, k) in indices [3, E] of their value "
        "times relation[k] times input[j]; with add, times the sum of those two.",
    ),
    "generalized_spmm_{reduce}": (
        "output",
        "For each row i, the {reduce} over the entries (i, j) in indices [2, E] of their value "
        "times input[j]; with add, plus input[j].",
    ),
    "graclus": ("cluster", "Pairs each node of a CSR graph with a neighbour, in a random order."),
    "grid_cluster": ("voxel", "The number of the voxel of that size that each point lies in."),
    "ind2ptr": ("ptr", "The size + 1 CSR pointers of sorted row indices."),
    "knn": (
        "pairs",
        "For each point of y [M, D], the k nearest of x [N, D] in the same cloud, as positions in "
        "y and in x, [2, E].",
    ),
    "nearest": ("nearest", "For each point of x, the nearest point of y in the same cloud."),
    "nms": (
        "kept",
        "The positions of the boxes [N, 4] that no better kept box overlaps by more than the "
        "threshold, best first. A box is x1, y1, x2, y2.",
    ),
    "nms_rotated": ("kept", "nms for boxes [N, 5], each cx, cy, width, height, degrees."),
    "non_diag_mask": ("mask", "Where a matrix's entries land once a whole diagonal is merged in."),
    "ps_roi_align": (
        "pooled, channels",
        "An aligned roi_align in which each bin reads channels of its own.",
    ),
    "ps_roi_pool": ("pooled, channels", "ps_roi_align in which a bin averages whole pixels."),
    "ptr2ind": ("ind", "The row of each of a CSR matrix's count entries."),
    "radius": (
        "pairs",
        "For each point of y [M, D], the points of x [N, D] in the same cloud that are nearer than "
        "r, as positions in y and in x, [2, E].",
    ),
    "random_walk": ("nodes, edges", "Walks a CSR graph from each start, with node2vec's p and q."),
    "roi_align": (
        "pooled",
        "Pools each roi of input [N, C, H, W] into bins that average bilinear samples. Rois are "
        "[K, 5]: image, x1, y1, x2, y2.",
    ),
    "roi_pool": ("pooled, arg", "roi_align in which a bin is the maximum of whole pixels."),
    "scatter_{reduce}": (
        "output, arg",
        "The {reduce} of the elements of src that share a value of index along dim, and of "
        "initial.",
    ),
    "segment_{reduce}_coo": (
        "output, arg",
        "The {reduce} of the elements of src that share a value of the sorted index, and of "
        "initial.",
    ),
    "segment_{reduce}_csr": (
        "output, arg",
        "The {reduce} of the elements of src from indptr[i] up to indptr[i + 1], for each i.",
    ),
    "softmax_csr": ("output", "The softmax within each run of src from ptr[i] up to ptr[i + 1]."),
    "spline_basis": (
        "basis, weight_index",
        "The B-splines that are not 0 at each edge's coordinates, pseudo [E, D].",
    ),
    "spline_weighting": ("output", "x [E, in] times the weights that spline_basis chose."),
    "spmm_{reduce}": (
        "output, arg",
        "For each row of a CSR matrix, the {reduce} of value[e] times dense[col[e]]. Without value "
        "the entries are 1.",
    ),
    "spspmm_sum": (
        "rowptr, col, value",
        "The product of two CSR matrices, of which the second has that many columns. It has a "
        "value only if one of them has.",
    ),
}
