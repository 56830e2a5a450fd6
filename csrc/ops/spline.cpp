// spline_basis and spline_weighting.
#include "kernels/points/spline.h"

#include <algorithm>

#include "kernels/points/spline_pieces.h"
#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

void check_sizes(const kernels::SplineBasis& spline) {
  int64_t terms = 1, kernel_count = 1;
  for (int64_t dim = 0; dim < spline.dims; ++dim) {
    check_between(text("kernel_size[", dim, "]"), spline.kernel_size[dim], 1, INT32_MAX);
    if (__builtin_mul_overflow(terms, spline.degree + 1, &terms) ||
        __builtin_mul_overflow(kernel_count, spline.kernel_size[dim], &kernel_count)) {
      fail("pseudo has ", spline.dims,
           " dimensions, which makes more weights than int64 can number");
    }
  }
  for (int64_t dim = 0; dim < spline.dims; ++dim) {
    if (spline.intervals(dim) >= 0) continue;
    fail("kernel_size[", dim, "] is ", spline.kernel_size[dim],
         ", but an open spline needs at least its degree, ", spline.degree);
  }
}

template <class T>
void check_positions(const kernels::SplineBasis& spline) {
  for (int64_t edge = 0; edge < spline.edges && spline.dims > 0; ++edge) {
    for (int64_t dim = 0; dim < spline.dims; ++dim) {
      if (kernels::has_control_point(kernels::position_of<T>(spline, edge, dim))) continue;
      fail("pseudo holds ", static_cast<const T*>(spline.pseudo)[edge * spline.dims + dim],
           " at position ", Shape{edge, dim}, ", which lies outside a kernel of size ",
           spline.kernel_size[dim]);
    }
  }
}

class CheckedBasis {
 public:
  CheckedBasis(const Tensor& pseudo, const Tensor& kernel_size, const Tensor& is_open_spline,
               int64_t degree)
      : sizes_("kernel_size", kernel_size) {
    check_floating("pseudo", pseudo);
    check_rank("pseudo", pseudo, 2);
    const int64_t dims = pseudo.size(1);
    check_shape("kernel_size", kernel_size, {dims});
    check_real("is_open_spline", is_open_spline);
    check_shape("is_open_spline", is_open_spline, {dims});
    check_between("degree", degree, 1, kernels::kHighestSplineDegree);

    int64_t terms = 1;
    bool overflows = false;
    for (int64_t dim = 0; dim < dims && !overflows; ++dim) {
      overflows = __builtin_mul_overflow(terms, degree + 1, &terms);
    }
    pseudo_ = dense(pseudo, wide(pseudo.dtype()));
    is_open_ = dense(is_open_spline, DType::Int64);
    spline_ = {pseudo_->dtype(),
               pseudo.size(0),
               dims,
               degree,
               terms,
               pseudo_->data(),
               sizes_.data(),
               data_of<int64_t>(*is_open_)};
    if (!on_cuda() || overflows || !OPWHEEL_CUDA_KERNEL(spline_fits)(spline_)) check_on_host();
  }

  const kernels::SplineBasis& for_kernel() const { return spline_; }
  Shape basis_shape() const { return {spline_.edges, spline_.terms}; }

 private:
  void check_on_host() const {
    const Tensor pseudo = on_host(*pseudo_), sizes = on_host(sizes_.tensor()),
                 is_open = on_host(*is_open_);
    kernels::SplineBasis spline = spline_;
    spline.pseudo = pseudo.data();
    spline.kernel_size = data_of<int64_t>(sizes);
    spline.is_open = data_of<int64_t>(is_open);
    check_sizes(spline);
    visit_wide_floating(spline.dtype,
                        [&](auto element) { check_positions<decltype(element)>(spline); });
  }

  Indices sizes_;
  OptionalTensor pseudo_, is_open_;
  kernels::SplineBasis spline_;
};

std::tuple<Tensor, Tensor> spline_basis(const Tensor& pseudo, const Tensor& kernel_size,
                                        const Tensor& is_open_spline, int64_t degree) {
  const CheckedBasis spline(pseudo, kernel_size, is_open_spline, degree);
  const Tensor basis = allocate(spline.basis_shape(), wide(pseudo.dtype()));
  const Tensor weight_index = allocate(spline.basis_shape(), DType::Int64);
  OPWHEEL_KERNEL(spline_basis)(spline.for_kernel(), basis.data(), data_of<int64_t>(weight_index));
  return {dense(basis, pseudo.dtype()), weight_index};
}

Tensor spline_basis_backward(const Tensor& out_grad, const Tensor& pseudo,
                             const Tensor& kernel_size, const Tensor& is_open_spline,
                             int64_t degree) {
  const CheckedBasis spline(pseudo, kernel_size, is_open_spline, degree);
  const Tensor grad = checked_grad(out_grad, spline.basis_shape(), pseudo.dtype());
  const Tensor pseudo_grad = allocate(pseudo.shape(), grad.dtype());
  OPWHEEL_KERNEL(spline_basis_backward)(spline.for_kernel(), grad.data(), pseudo_grad.data());
  return dense(pseudo_grad, pseudo.dtype());
}

// The kernels add channels and terms one by one. Of more, a float32 sum may be off by over 1e-5.
constexpr int64_t kLongestFloat32Sum = 512;

class CheckedWeighting {
 public:
  CheckedWeighting(const Tensor& x, const Tensor& weight, const Tensor& basis,
                   const Tensor& weight_index) {
    check_floating("x", x);
    check_rank("x", x, 2);
    check_dtype("weight", weight, x.dtype());
    check_rank("weight", weight, 3);
    check_shape("weight", weight, with_size(weight.shape(), 1, x.size(1)));
    check_dtype("basis", basis, x.dtype());
    check_rank("basis", basis, 2);
    check_shape("basis", basis, with_size(basis.shape(), 0, x.size(0)));
    check_shape("weight_index", weight_index, basis.shape());
    index_.emplace("weight_index", weight_index, weight_index.numel(), 2);
    index_->check_below(weight.size(0), "the count of matrices in weight is");

    const bool is_long = std::max({x.size(1), weight.size(2), basis.size(1)}) > kLongestFloat32Sum;
    const DType dtype = is_long ? DType::Float64 : wide(x.dtype());
    x_ = dense(x, dtype);
    weight_ = dense(weight, dtype);
    basis_ = dense(basis, dtype);
    spline_ = {dtype,          x.size(0),  basis.size(1),   weight.size(0), x.size(1),
               weight.size(2), x_->data(), weight_->data(), basis_->data(), index_->data()};
  }

  const kernels::SplineWeighting& for_kernel() const { return spline_; }
  Shape out_shape() const { return {spline_.edges, spline_.out_channels}; }
  Tensor checked(const Tensor& out_grad, DType dtype) const {
    return dense(checked_grad(out_grad, out_shape(), dtype), spline_.dtype);
  }

 private:
  std::optional<Indices> index_;
  OptionalTensor x_, weight_, basis_;
  kernels::SplineWeighting spline_;
};

Tensor spline_weighting(const Tensor& x, const Tensor& weight, const Tensor& basis,
                        const Tensor& weight_index) {
  const CheckedWeighting spline(x, weight, basis, weight_index);
  const Tensor out = allocate(spline.out_shape(), spline.for_kernel().dtype);
  OPWHEEL_KERNEL(spline_weighting)(spline.for_kernel(), out.data());
  return dense(out, x.dtype());
}

// The gradients of x and basis.
std::tuple<Tensor, Tensor> weighting_backward(const Tensor& out_grad, const Tensor& x,
                                              const Tensor& weight, const Tensor& basis,
                                              const Tensor& weight_index) {
  const CheckedWeighting spline(x, weight, basis, weight_index);
  const Tensor grad = spline.checked(out_grad, x.dtype());
  const Tensor x_grad = allocate(x.shape(), grad.dtype()),
               basis_grad = allocate(basis.shape(), grad.dtype());
  OPWHEEL_KERNEL(spline_weighting_backward)(spline.for_kernel(), grad.data(), x_grad.data(),
                                            basis_grad.data());
  return {dense(x_grad, x.dtype()), dense(basis_grad, x.dtype())};
}

Tensor weighting_weight_backward(const Tensor& out_grad, const Tensor& x, const Tensor& weight,
                                 const Tensor& basis, const Tensor& weight_index) {
  const CheckedWeighting spline(x, weight, basis, weight_index);
  const Tensor grad = spline.checked(out_grad, x.dtype());
  const Tensor weight_grad = allocate(weight.shape(), grad.dtype());
  OPWHEEL_KERNEL(spline_weighting_weight_backward)(spline.for_kernel(), grad.data(),
                                                   weight_grad.data());
  return dense(weight_grad, x.dtype());
}

constexpr GradientText kOnlyOnce = {"out_grad, x, weight, basis", "unsupported"};

#define BASIS "Tensor pseudo, Tensor kernel_size, Tensor is_open_spline, int degree"
#define WEIGHTING "Tensor x, Tensor weight, Tensor basis, Tensor weight_index)"

constexpr void add_ops(TableLines& table) {
  table
      .op<spline_basis>(
          "opwheel::spline_basis(" BASIS "=1) -> (Tensor, Tensor)",
          {{"pseudo", "_spline_basis_backward(grad, pseudo, kernel_size, is_open_spline, degree)"}})
      .gives("basis, weight_index",
             "The B-splines that are not 0 at each edge's coordinates, pseudo [E, D].");
  table.op<spline_basis_backward>("opwheel::_spline_basis_backward(Tensor out_grad, " BASIS
                                  ") -> Tensor",
                                  {{"out_grad, pseudo", "unsupported"}});

  table
      .op<spline_weighting>(
          "opwheel::spline_weighting(" WEIGHTING " -> Tensor",
          {{"x, basis", "_spline_weighting_backward(grad, x, weight, basis, weight_index)"},
           {"weight", "_spline_weighting_weight_backward(grad, x, weight, basis, weight_index)"}},
          AutocastLike{"x"})
      .gives("output", "x [E, in] times the weights that spline_basis chose.");
  table.op<weighting_backward>("opwheel::_spline_weighting_backward(Tensor out_grad, " WEIGHTING
                               " -> (Tensor, Tensor)",
                               {kOnlyOnce});
  table.op<weighting_weight_backward>(
      "opwheel::_spline_weighting_weight_backward(Tensor out_grad, " WEIGHTING " -> Tensor",
      {kOnlyOnce});

  table.aliases({"torch_spline_conv::spline_basis(" BASIS ") -> (Tensor, Tensor)",
                 "pyg::spline_basis(" BASIS "=1) -> (Tensor, Tensor)"},
                "spline_basis(pseudo, kernel_size, is_open_spline, degree)");
  table.aliases({"torch_spline_conv::spline_weighting(" WEIGHTING " -> Tensor",
                 "pyg::spline_weighting(" WEIGHTING " -> Tensor"},
                "spline_weighting(x, weight, basis, weight_index)");
}

}  // namespace

extern constexpr OpFile spline_ops = op_file<add_ops>;

}  // namespace opwheel::ops
