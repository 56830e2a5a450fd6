// The two halves of a convolution with B-spline kernels, in float32 or float64.
#pragma once

#include <cstdint>

#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"

namespace opwheel::kernels {

constexpr int64_t kHighestSplineDegree = 3;

// Each edge has `terms` = (degree + 1) ^ dims basis values. The first dimension varies fastest.
struct SplineBasis {
  DType dtype;
  int64_t edges, dims, degree, terms;
  const void* pseudo;                    // [edges, dims]
  const int64_t *kernel_size, *is_open;  // [dims]

  // How many intervals lie between 0 and 1.
  OPWHEEL_PORTABLE int64_t intervals(int64_t dim) const {
    return kernel_size[dim] - (is_open[dim] ? degree : 0);
  }
};

void spline_basis(const SplineBasis& spline, void* basis, int64_t* weight_index);
void spline_basis_backward(const SplineBasis& spline, const void* basis_grad, void* pseudo_grad);

namespace cuda {

// Whether the sizes are valid, and each position has a control point. See Note [Checks on CUDA].
bool spline_fits(const SplineBasis& spline);

}  // namespace cuda

// out[e] = sum over s of basis[e, s] * (x[e] @ weight[weight_index[e, s]])
struct SplineWeighting {
  DType dtype;
  int64_t edges, terms, kernels, in_channels, out_channels;
  const void* x;       // [edges, in_channels]
  const void* weight;  // [kernels, in_channels, out_channels]
  const void* basis;   // [edges, terms]
  const int64_t* weight_index;
};

void spline_weighting(const SplineWeighting& spline, void* out);
void spline_weighting_backward(const SplineWeighting& spline, const void* out_grad, void* x_grad,
                               void* basis_grad);
void spline_weighting_weight_backward(const SplineWeighting& spline, const void* out_grad,
                                      void* weight_grad);

}  // namespace opwheel::kernels
