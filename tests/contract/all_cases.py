from contract import (
    box_cases,
    deform_cases,
    graph_cases,
    member_cases,
    point_cases,
    product_cases,
    roi_cases,
    scatter_cases,
    softmax_cases,
    sparse_cases,
    spline_cases,
)

FILES = (
    box_cases,
    deform_cases,
    graph_cases,
    member_cases,
    point_cases,
    product_cases,
    roi_cases,
    scatter_cases,
    softmax_cases,
    sparse_cases,
    spline_cases,
)
CASES = [case for file in FILES for case in file.cases()]
