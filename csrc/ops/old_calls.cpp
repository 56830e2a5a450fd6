// The calls of upstream releases whose arguments have changed since. Each is an overload, named for
// the last release that made it. A model file names no overload: TorchScript takes the one that
// fits.
#include <algorithm>

#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

// torchvision's layers gave this for an empty batch, when torch's own could not take one.
Tensor new_empty(const Tensor& input, const Shape& shape) {
  for (const int64_t size : shape) check_size("each size in shape", size);
  if (std::count(shape.begin(), shape.end(), 0) == 0) {
    fail("shape must hold a 0, but is ", shape);
  }
  check_real("input", input);
  return allocate(shape, input.dtype());
}

constexpr void add_ops(TableLines& table) {
  table.op<new_empty>("opwheel::_new_empty(Tensor input, int[] shape) -> Tensor",
                      {{"input", "aten.zeros_like(input)"}});
  table.alias("torchvision::_new_empty_tensor_op(Tensor input, int[] shape) -> Tensor",
              "_new_empty(input, shape)");
  table.alias(
      "torchvision::roi_align.v0_5(Tensor input, Tensor rois, float spatial_scale, "
      "int pooled_height, int pooled_width, int sampling_ratio) -> Tensor",
      "roi_align(input, rois, spatial_scale, pooled_height, pooled_width, sampling_ratio, False)");
  table.alias(
      "torchvision::deform_conv2d.v0_8(Tensor input, Tensor weight, Tensor offset, Tensor bias, "
      "int stride_h, int stride_w, int pad_h, int pad_w, int dilation_h, int dilation_w, "
      "int groups, int offset_groups) -> Tensor",
      "deform_conv2d(input, offset, weight, bias, None, stride_h, stride_w, pad_h, pad_w, "
      "dilation_h, dilation_w, groups, offset_groups)");

  table.alias(
      "torch_cluster::knn.v1_5_4(Tensor x, Tensor y, Tensor ptr_x, Tensor ptr_y, int k, "
      "bool cosine) -> Tensor",
      "knn(x, y, k, ptr_x, ptr_y, None, None, cosine, False)");
  table.alias(
      "torch_cluster::radius.v1_5_4(Tensor x, Tensor y, Tensor ptr_x, Tensor ptr_y, float r, "
      "int max_num_neighbors) -> Tensor",
      "radius(x, y, r, ptr_x, ptr_y, None, None, max_num_neighbors, False)");
  table.alias(
      "torch_cluster::fps.v1_5_8(Tensor src, Tensor ptr, float ratio, bool random_start) -> Tensor",
      "fps(src, ptr, None, ratio, None, None, new_seed if random_start else None)");
}

}  // namespace

extern constexpr OpFile old_calls_ops = op_file<add_ops>;

}  // namespace opwheel::ops
