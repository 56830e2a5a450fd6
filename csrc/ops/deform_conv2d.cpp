#include "kernels/vision/deform_conv2d.h"

#include "kernels/common/matrices.h"
#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

// `axis` is "h" or "w".
kernels::ConvAxis checked_axis(std::string_view axis, int64_t size, int64_t kernel, int64_t stride,
                               int64_t padding, int64_t dilation) {
  check_between(text("stride_", axis), stride, 1, INT32_MAX);
  check_between(text("pad_", axis), padding, 0, INT32_MAX);
  check_between(text("dilation_", axis), dilation, 1, INT32_MAX);
  check_between(text("the kernel's size along ", axis), kernel, 1, INT32_MAX);
  const int64_t span = dilation * (kernel - 1) + 1, padded = size + 2 * padding;
  if (span > padded) {
    fail("weight spans ", span, " pixels along ", axis, ", but the padded input has ", padded);
  }
  return {size, kernel, stride, padding, dilation, (padded - span) / stride + 1};
}

// [N, C, H, W] as contiguous [N, H, W, C].
Tensor pixel_major(const Tensor& map, DType dtype) {
  const Shape shape = map.shape(), strides = map.strides();
  const Shape turned = {shape[0], shape[2], shape[3], shape[1]};
  if (!map.is_contiguous()) {
    return dense(map.view(turned, {strides[0], strides[2], strides[3], strides[1]}), dtype);
  }
  const Tensor out = allocate(turned, dtype);
  OPWHEEL_KERNEL(transpose_each)(dtype, shape[0], shape[1], shape[2] * shape[3],
                                 dense(map, dtype).data(), out.data());
  return out;
}

struct Steps {
  int64_t stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w;
};

// The counts of groups follow from the shapes. The kernel gets its tensors in `kernel_dtype`.
class CheckedConv {
 public:
  CheckedConv(const Tensor& input, const Tensor& offset, const Tensor& weight,
              const OptionalTensor& mask, const Steps& steps, DType kernel_dtype) {
    check_floating("input", input);
    check_rank("input", input, 4);
    check_dtype("weight", weight, input.dtype());
    check_rank("weight", weight, 4);
    check_dtype("offset", offset, input.dtype());
    check_rank("offset", offset, 4);
    conv_.dtype = kernel_dtype;
    conv_.images = input.size(0);
    conv_.channels = input.size(1);
    conv_.filters = weight.size(0);
    conv_.y = checked_axis("h", input.size(2), weight.size(2), steps.stride_h, steps.pad_h,
                           steps.dilation_h);
    conv_.x = checked_axis("w", input.size(3), weight.size(3), steps.stride_w, steps.pad_w,
                           steps.dilation_w);

    const auto divides = [](int64_t part, int64_t whole) { return part > 0 && whole % part == 0; };
    conv_.groups = divides(weight.size(1), conv_.channels) ? conv_.channels / weight.size(1) : 0;
    if (!divides(conv_.groups, conv_.filters)) {
      fail("weight has shape ", weight.shape(), ", which makes no whole groups of the input's ",
           conv_.channels, " channels");
    }
    const int64_t planes = 2 * conv_.positions();
    conv_.offset_groups = divides(planes, offset.size(1)) ? offset.size(1) / planes : 0;
    if (!divides(conv_.offset_groups, conv_.channels)) {
      fail("offset has shape ", offset.shape(), ", but needs ", planes,
           " channels for each of some equal groups of the input's ", conv_.channels);
    }
    check_shape("offset", offset, out_shape(offset.size(1)));
    if (mask) {
      check_dtype("mask", *mask, input.dtype());
      check_shape("mask", *mask, out_shape(offset.size(1) / 2));
    }

    conv_.input = (input_ = pixel_major(input, conv_.dtype))->data();
    conv_.offset = (offset_ = dense(offset, conv_.dtype))->data();
    conv_.mask = data_or_null(mask_ = dense(mask, conv_.dtype));
  }

  const kernels::DeformConv& operator*() const { return conv_; }
  const kernels::DeformConv* operator->() const { return &conv_; }

  Shape out_shape(int64_t channels) const {
    return {conv_.images, channels, conv_.y.out, conv_.x.out};
  }

 private:
  kernels::DeformConv conv_;
  OptionalTensor input_, offset_, mask_;
};

void check_count(std::string_view name, OptionalSize given, int64_t found) {
  if (given && *given != found) fail(name, " is ", *given, ", but the shapes make it ", found);
}

Tensor deform_conv2d(const Tensor& input, const Tensor& offset, const Tensor& weight,
                     const OptionalTensor& bias, const OptionalTensor& mask, int64_t stride_h,
                     int64_t stride_w, int64_t pad_h, int64_t pad_w, int64_t dilation_h,
                     int64_t dilation_w, OptionalSize groups, OptionalSize offset_groups) {
  const DType wide_dtype = wide(input.dtype());
  const CheckedConv conv(input, offset, weight, mask,
                         {stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w},
                         on_cuda() ? wide_dtype : input.dtype());
  check_count("groups", groups, conv->groups);
  check_count("offset_groups", offset_groups, conv->offset_groups);
  if (bias) {
    check_dtype("bias", *bias, input.dtype());
    check_shape("bias", *bias, {conv->filters});
  }
  const Tensor out = allocate(conv.out_shape(conv->filters), conv->dtype);
  OPWHEEL_KERNEL(deform_conv2d)(*conv, dense(weight, wide_dtype).data(),
                                data_or_null(dense(bias, wide_dtype)), out.data());
  return dense(out, input.dtype());
}

// The gradients of input, offset and mask.
std::tuple<Tensor, Tensor, OptionalTensor> backward(const Tensor& out_grad, const Tensor& input,
                                                    const Tensor& offset, const Tensor& weight,
                                                    const OptionalTensor& mask, int64_t stride_h,
                                                    int64_t stride_w, int64_t pad_h, int64_t pad_w,
                                                    int64_t dilation_h, int64_t dilation_w) {
  const CheckedConv conv(input, offset, weight, mask,
                         {stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w},
                         wide(input.dtype()));
  const Tensor grad = checked_grad(out_grad, conv.out_shape(conv->filters), input.dtype());
  const Tensor input_grad = allocate(input.shape(), conv->dtype),
               offset_grad = allocate(offset.shape(), conv->dtype);
  const OptionalTensor mask_grad =
      allocate_if(mask.has_value(), conv.out_shape(offset.size(1) / 2), conv->dtype);
  OPWHEEL_KERNEL(deform_conv2d_backward)(*conv, dense(weight, conv->dtype).data(), grad.data(),
                                         input_grad.data(), offset_grad.data(),
                                         data_or_null(mask_grad));
  const DType dtype = input.dtype();
  return {dense(input_grad, dtype), dense(offset_grad, dtype), dense(mask_grad, dtype)};
}

// The gradients of weight and bias.
std::tuple<Tensor, Tensor> weight_backward(const Tensor& out_grad, const Tensor& input,
                                           const Tensor& offset, const Tensor& weight,
                                           const OptionalTensor& mask, int64_t stride_h,
                                           int64_t stride_w, int64_t pad_h, int64_t pad_w,
                                           int64_t dilation_h, int64_t dilation_w) {
  const CheckedConv conv(input, offset, weight, mask,
                         {stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w},
                         wide(input.dtype()));
  const Tensor grad = checked_grad(out_grad, conv.out_shape(conv->filters), input.dtype());
  const Tensor weight_grad = allocate(weight.shape(), conv->dtype),
               bias_grad = allocate({conv->filters}, conv->dtype);
  OPWHEEL_KERNEL(deform_conv2d_weight_backward)(*conv, grad.data(), weight_grad.data(),
                                                bias_grad.data());
  return {dense(weight_grad, input.dtype()), dense(bias_grad, input.dtype())};
}

constexpr GradientText kOnlyOnce = {"out_grad, input, offset, weight, mask", "unsupported"};

#define STEPS "stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w"
#define DECLARED_STEPS                                                                \
  "SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, " \
  "SymInt dilation_w"
#define BACKWARD \
  "(Tensor out_grad, Tensor input, Tensor offset, Tensor weight, Tensor? mask, " DECLARED_STEPS ")"

constexpr void add_ops(TableLines& table) {
  table
      .op<deform_conv2d>(
          "opwheel::deform_conv2d(Tensor input, Tensor offset, Tensor weight, Tensor? bias=None, "
          "Tensor? mask=None, SymInt stride_h=1, SymInt stride_w=1, SymInt pad_h=0, SymInt "
          "pad_w=0, "
          "SymInt dilation_h=1, SymInt dilation_w=1, SymInt? groups=None, SymInt? "
          "offset_groups=None)"
          " -> Tensor",
          {{"input, offset, mask",
            "_deform_conv2d_backward(grad, input, offset, weight, mask, " STEPS ")"},
           {"weight, bias",
            "_deform_conv2d_weight_backward(grad, input, offset, weight, mask, " STEPS ")"}},
          AutocastLike{"input"})
      .gives(
          "output",
          "A convolution of input [N, C, H, W] whose samples are shifted by offset, and weighted by"
          " mask. Groups that are not given follow from the shapes.");
  table.op<backward>("opwheel::_deform_conv2d_backward" BACKWARD " -> (Tensor, Tensor, Tensor?)",
                     {kOnlyOnce});
  table.op<weight_backward>(
      "opwheel::_deform_conv2d_weight_backward" BACKWARD " -> (Tensor, Tensor)", {kOnlyOnce});

  table.alias(
      "torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, "
      "Tensor bias, " DECLARED_STEPS
      ", SymInt groups, SymInt offset_groups, bool use_mask) -> Tensor",
      "deform_conv2d(input, offset, weight, bias, mask if use_mask else None, " STEPS
      ", groups, offset_groups)");
}

}  // namespace

extern constexpr OpFile deform_conv2d_ops = op_file<add_ops>;

}  // namespace opwheel::ops
