// knn, radius and nearest.
#include "kernels/points/neighbors.h"

#include <algorithm>
#include <cmath>
#include <exception>

#include "ops/clouds.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

struct CloudPair {
  CloudPair(const Tensor& x_points, const Tensor& y_points, const OptionalTensor& ptr_x,
            const OptionalTensor& ptr_y, const OptionalTensor& batch_x,
            const OptionalTensor& batch_y, bool cosine = false)
      : dtype(coordinate_dtype(x_points) == DType::Float64 ? DType::Float64
                                                           : coordinate_dtype(y_points)),
        x({"x", "ptr_x", "batch_x", x_points, ptr_x, batch_x}, dtype),
        y({"y", "ptr_y", "batch_y", y_points, ptr_y, batch_y}, dtype) {
    // An empty list makes a tensor of shape [0], whatever its points would be.
    const bool has_pairs = x_points.size(0) > 0 && y_points.size(0) > 0;
    if (has_pairs && x.for_kernel().dims != y.for_kernel().dims) {
      fail("y has shape ", y_points.shape(), ", so its points do not match those of x, ",
           x_points.shape());
    }
    const uint64_t span = std::max(x.span(), y.span());
    if (!x.can_span(span) || !y.can_span(span)) {
      const auto source = [](const char* name, const OptionalTensor& ptr,
                             const OptionalTensor& batch) {
        return ptr || batch ? text(ptr ? "ptr_" : "batch_", name, " makes ")
                            : text(name, " has no batch or ptr, and so is ");
      };
      fail("x and y must have as many clouds, but ", source("x", ptr_x, batch_x), x.span(), " and ",
           source("y", ptr_y, batch_y), y.span());
    }
    x.align_with(y);
    if (cosine) {
      // Unit vectors are scaled before any square, so float64 serves for all.
      convert_for(std::min(x.arithmetic_with(y), Arithmetic::Float64));
      x.make_unit_vectors();
      y.make_unit_vectors();
    }
    convert_for(x.arithmetic_with(y));
  }

  void convert_for(Arithmetic arithmetic) {
    x.convert_for(arithmetic);
    y.convert_for(arithmetic);
  }

  double squared_radius(double r) const {
    // Only points that coincide are nearer than the smallest normal number.
    const double least = x.for_kernel().dtype == DType::Float32 ? 0x1p-126 : 0x1p-1022;
    const double square = r * r;
    if (r > 0 && square < least) return least;
    // Distances of integers are exact, so the square may not round down onto one.
    const bool is_exact = x.holds_integers() || y.holds_integers();
    return is_exact && std::fma(r, r, -square) > 0 ? std::nextafter(square, HUGE_VAL) : square;
  }

  DType dtype;
  CheckedClouds x, y;
};

// The first row holds points of y, and the second their neighbours in x.
Tensor pairs_of(const CloudPair& clouds, const kernels::Search& search) {
  struct Outcome {
    OptionalTensor pairs;
    std::exception_ptr error;
  } outcome;
  // No exception may pass through a CUDA kernel's caller: see Note [The companion].
  const auto allocate_pairs = [](int64_t count, void* owner) -> int64_t* {
    auto& [pairs, error] = *static_cast<Outcome*>(owner);
    try {
      pairs = allocate({2, count}, DType::Int64);
      return data_of<int64_t>(*pairs);
    } catch (...) {
      error = std::current_exception();
      return nullptr;
    }
  };
  return beside_points(clouds.x.for_kernel(), [&] {
    OPWHEEL_KERNEL(find_pairs)(clouds.x.for_kernel(), clouds.y.for_kernel(), search,
                               {allocate_pairs, &outcome});
    if (outcome.error) std::rethrow_exception(outcome.error);
    return *outcome.pairs;
  });
}

Tensor knn(const Tensor& x, const Tensor& y, int64_t k, const OptionalTensor& ptr_x,
           const OptionalTensor& ptr_y, const OptionalTensor& batch_x,
           const OptionalTensor& batch_y, bool cosine, bool ignore_same_index) {
  check_between("k", k, 0, INT64_MAX);
  return pairs_of({x, y, ptr_x, ptr_y, batch_x, batch_y, cosine}, {k, false, ignore_same_index});
}

Tensor radius(const Tensor& x, const Tensor& y, double r, const OptionalTensor& ptr_x,
              const OptionalTensor& ptr_y, const OptionalTensor& batch_x,
              const OptionalTensor& batch_y, int64_t max_num_neighbors, bool ignore_same_index) {
  if (!(r >= 0)) fail("r must be at least 0, but is ", r);
  check_between("max_num_neighbors", max_num_neighbors, 0, INT64_MAX);
  const CloudPair clouds(x, y, ptr_x, ptr_y, batch_x, batch_y);
  return pairs_of(clouds,
                  {max_num_neighbors, true, ignore_same_index, r, clouds.squared_radius(r)});
}

Tensor nearest(const Tensor& x, const Tensor& y, const OptionalTensor& ptr_x,
               const OptionalTensor& ptr_y, const OptionalTensor& batch_x,
               const OptionalTensor& batch_y) {
  const CloudPair clouds(x, y, ptr_x, ptr_y, batch_x, batch_y);
  const kernels::Clouds queries = clouds.x.for_kernel(), sources = clouds.y.for_kernel();
  if (queries.ptr[0] != 0 || queries.ptr[queries.count] != x.size(0)) {
    fail("ptr_x must run from 0 to ", x.size(0), ", but runs from ", queries.ptr[0], " to ",
         queries.ptr[queries.count]);
  }
  for (int64_t cloud = 0; cloud < queries.count; ++cloud) {
    if (queries.size(cloud) > 0 && sources.size(cloud) == 0)
      fail("cloud ", clouds.x.label(cloud), " has points in x, but none in y");
  }
  return beside_points(sources, [&] {
    Tensor out = allocate({x.size(0)}, DType::Int64);
    OPWHEEL_KERNEL(find_nearest)(sources, queries, data_of<int64_t>(out));
    return out;
  });
}

#define CLOUDS "Tensor? ptr_x=None, Tensor? ptr_y=None, Tensor? batch_x=None, Tensor? batch_y=None"

// Upstream's num_workers is dropped: torch's count of threads rules.
constexpr void add_ops(TableLines& table) {
  table
      .op<knn>("opwheel::knn(Tensor x, Tensor y, SymInt k, " CLOUDS
               ", bool cosine=False, bool ignore_same_index=False) -> Tensor")
      .gives(
          "pairs",
          "For each point of y [M, D], the k nearest of x [N, D] in the same cloud, as positions in"
          " y and in x, [2, E].");
  table
      .op<radius>("opwheel::radius(Tensor x, Tensor y, float r, " CLOUDS
                  ", SymInt max_num_neighbors=32, bool ignore_same_index=False) -> Tensor")
      .gives("pairs",
             "For each point of y [M, D], the points of x [N, D] in the same cloud that are nearer "
             "than r, as positions in y and in x, [2, E].");
  table.op<nearest>("opwheel::nearest(Tensor x, Tensor y, " CLOUDS ") -> Tensor")
      .gives("nearest", "For each point of x, the nearest point of y in the same cloud.");

  table.aliases({"torch_cluster::knn(Tensor x, Tensor y, Tensor? ptr_x, Tensor? ptr_y, SymInt k, "
                 "bool cosine, int num_workers) -> Tensor",
                 "pyg::knn(Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None, SymInt k=1, "
                 "bool cosine=False, int num_workers=1) -> Tensor"},
                "knn(x, y, k, ptr_x, ptr_y, None, None, cosine, False)");
  table.aliases(
      {"torch_cluster::radius(Tensor x, Tensor y, Tensor? ptr_x, Tensor? ptr_y, float r, SymInt "
       "max_num_neighbors, int num_workers, bool ignore_same_index=False) -> Tensor",
       "pyg::radius(Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None, float r=1.0, "
       "SymInt max_num_neighbors=32, int num_workers=1, bool ignore_same_index=False) -> Tensor"},
      "radius(x, y, r, ptr_x, ptr_y, None, None, max_num_neighbors, ignore_same_index)");
  table.aliases(
      {"torch_cluster::nearest(Tensor x, Tensor y, Tensor ptr_x, Tensor ptr_y) -> Tensor",
       "pyg::nearest(Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None) -> Tensor"},
      "nearest(x, y, ptr_x, ptr_y, None, None)");
}

}  // namespace

extern constexpr OpFile neighbors_ops = op_file<add_ops>;

}  // namespace opwheel::ops
