#include "kernels/points/fps.h"

#include <algorithm>
#include <cmath>

#include "ops/clouds.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

void check_ratio(std::string_view name, double ratio) {
  if (!(ratio >= 0 && std::isfinite(ratio))) {
    fail(name, " must be finite and at least 0, but is ", ratio);
  }
}

// Upstream multiplies in float32, unless it has a vector of float64 ratios. So does this, as long
// as float32 holds the size.
int64_t count_by_ratio(double ratio, int64_t size, bool in_float64) {
  if (ratio == 0 || size == 0) return 0;
  if (ratio >= 1) return size;
  const double count = in_float64 || size > 1 << 24
                           ? size * ratio
                           : static_cast<float>(size) * static_cast<float>(ratio);
  return std::clamp<int64_t>(static_cast<int64_t>(std::ceil(count)), 1, size);
}

Tensor fps(const Tensor& src, const OptionalTensor& ptr, const OptionalTensor& batch,
           std::optional<double> ratio, const OptionalTensor& ratios, OptionalSize count,
           const OptionalTensor& seed) {
  if (const int given = ratio.has_value() + ratios.has_value() + count.has_value(); given != 1) {
    fail("give exactly one of ratio, ratios and count, but ", given, " were given");
  }
  CheckedClouds checked({"src", "ptr", "batch", src, ptr, batch}, coordinate_dtype(src));
  if (count) check_between("count", *count, 0, INT64_MAX);
  const bool is_per_cloud = ratios && ratios->numel() != 1;
  if (ratios) check_real("ratios", *ratios);
  if (is_per_cloud && (ratios->dim() != 1 || !checked.can_span(ratios->numel()))) {
    fail("ratios must have shape [", checked.span(), "], but has shape ", ratios->shape());
  }
  const std::optional<uint64_t> start_seed =
      seed ? std::optional(checked_seed(*seed)) : std::nullopt;

  checked.convert_for(checked.arithmetic_with(checked));
  const kernels::Clouds clouds = checked.for_kernel();
  const OptionalTensor wide_ratios =
      ratios ? OptionalTensor(dense(on_host(*ratios), DType::Float64)) : std::nullopt;
  const double* each_ratio = data_or_null<double>(wide_ratios);
  const bool in_float64 = ratios && ratios->dim() > 0 && ratios->dtype() == DType::Float64;
  // Also those of clouds without points.
  if (ratio) check_ratio("ratio", *ratio);
  for (int64_t i = 0; ratios && i < ratios->numel(); ++i) check_ratio("ratios", each_ratio[i]);
  const auto count_of = [&](int64_t cloud) {
    const int64_t size = clouds.size(cloud);
    if (count) return std::min(*count, size);
    if (ratio) return count_by_ratio(*ratio, size, false);
    return count_by_ratio(each_ratio[is_per_cloud ? checked.label(cloud) : 0], size, in_float64);
  };
  std::vector<int64_t> out_ptr(clouds.count + 1);
  for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
    out_ptr[cloud + 1] = out_ptr[cloud] + count_of(cloud);
  }
  return beside_points(clouds, [&] {
    Tensor out = allocate({out_ptr.back()}, DType::Int64);
    OPWHEEL_KERNEL(fps)(clouds, out_ptr.data(), start_seed ? &*start_seed : nullptr,
                        data_of<int64_t>(out));
    return out;
  });
}

constexpr void add_ops(TableLines& table) {
  table
      .op<fps>(
          "opwheel::fps(Tensor src, Tensor? ptr=None, Tensor? batch=None, float? ratio=None, "
          "Tensor? ratios=None, SymInt? count=None, Tensor? seed=None) -> Tensor")
      .draws("seed")
      .gives(
          "picked",
          "Farthest point sampling of src [N, D]. Give one of ratio, ratios (one for each cloud) "
          "and count. Clouds are marked by ptr or by a sorted batch.");

  table.alias(
      "torch_cluster::fps(Tensor src, Tensor ptr, Tensor ratio, bool random_start) -> Tensor",
      "fps(src, ptr, None, None, ratio, None, new_seed if random_start else None)");
  table.alias("pyg::fps(Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True) -> Tensor",
              "fps(src, ptr, None, ratio, None, None, new_seed if random_start else None)");
}

}  // namespace

extern constexpr OpFile fps_ops = op_file<add_ops>;

}  // namespace opwheel::ops
