// See Note [Deformable convolution on CUDA].
#include <algorithm>

#include "kernels/common/matrices.cuh"
#include "kernels/common/products.cuh"
#include "kernels/common/reduce_rows.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/vision/deform_samples.cuh"
#include "kernels/vision/gradient_sums.cuh"

namespace opwheel::kernels::cuda {
namespace {

// The sizes of the groups' products.
struct Sizes {
  explicit Sizes(const DeformConv& conv)
      : rows(conv.images * conv.out_pixels()),
        width(conv.channels * conv.positions()),
        group_size(conv.channels / conv.groups),
        group_width(width / conv.groups),
        group_filters(conv.filters / conv.groups) {}

  int64_t rows, width;  // of the matrix, if it were whole
  int64_t group_size, group_width, group_filters;
};

// Calls `body(chunk, matrix)` for chunks of about the same size, with room for the chunk's matrix.
// That takes at most 256 MB, and no more than a few times the op's own tensors, but holds a row.
template <class T, class Body>
void for_each_chunk(const DeformConv& conv, const Body& body) {
  constexpr int64_t kTimesOwn = 5, kAlwaysAllowed = 1 << 16, kMost = (1 << 28) / sizeof(T);
  const Sizes sizes(conv);
  if (sizes.rows == 0) return;
  const int64_t own = conv.images * conv.in_pixels() * conv.channels +
                      sizes.rows * (conv.filters + 2 * conv.offset_groups * conv.positions()) +
                      conv.filters * sizes.group_width;
  const int64_t allowed = std::clamp(kTimesOwn * own, kAlwaysAllowed, kMost);
  const int64_t chunks = divide_up(sizes.rows, std::max<int64_t>(allowed / sizes.width, 1));
  const int64_t rows = divide_up(sizes.rows, chunks);
  const Scratch<T> matrix(rows, sizes.width);
  for (int64_t first = 0; first < sizes.rows; first += rows) {
    body(Chunk{first, std::min(rows, sizes.rows - first)}, matrix.get());
  }
}

// As [filters, positions, channels / groups], to match the matrix.
template <class T>
Scratch<T> turned_weight(const DeformConv& conv, const void* weight) {
  const Sizes sizes(conv);
  Scratch<T> turned(conv.filters, sizes.group_width);
  cuda::transpose_each(conv.dtype, conv.filters, sizes.group_size, conv.positions(), weight,
                       turned.get());
  return turned;
}

// As [images, y.out, x.out, filters], so that its rows are those of the matrix.
template <class T>
Scratch<T> turned_grad(const DeformConv& conv, const void* out_grad) {
  Scratch<T> turned(Sizes(conv).rows, conv.filters);
  cuda::transpose_each(conv.dtype, conv.images, conv.filters, conv.out_pixels(), out_grad,
                       turned.get());
  return turned;
}

template <class T>
void forward(const DeformConv& conv, const void* weight, const void* bias, void* out) {
  const Sizes sizes(conv);
  const int64_t filters = sizes.group_filters, width = sizes.group_width;
  const Scratch<T> weights = turned_weight<T>(conv, weight), sums(sizes.rows, conv.filters);
  for_each_chunk<T>(conv, [&](Chunk chunk, T* matrix) {
    sample_chunk(conv, chunk, matrix);
    multiply({conv.dtype,
              conv.groups,
              chunk.rows,
              filters,
              width,
              {matrix, width, sizes.width, 1},
              {weights.get(), filters * width, 1, width},
              {sums.get() + chunk.first_row * conv.filters, filters, conv.filters, 1},
              {bias, filters, 0, 1}});
  });
  cuda::transpose_each(conv.dtype, conv.images, conv.out_pixels(), conv.filters, sums.get(), out);
}

template <class T>
void backward(const DeformConv& conv, const void* weight, const T* out_grad, void* input_grad,
              void* offset_grad, void* mask_grad) {
  const Sizes sizes(conv);
  const int64_t filters = sizes.group_filters, width = sizes.group_width;
  const int64_t input_size = conv.images * conv.in_pixels() * conv.channels;
  const Scratch<T> weights = turned_weight<T>(conv, weight), sums(input_size);
  sum_in_double(sums.get(), input_size, [&](double* totals) {
    for_each_chunk<T>(conv, [&](Chunk chunk, T* matrix) {
      multiply({conv.dtype,
                conv.groups,
                chunk.rows,
                width,
                filters,
                {out_grad + chunk.first_row * conv.filters, filters, conv.filters, 1},
                {weights.get(), filters * width, width, 1},
                {matrix, width, sizes.width, 1}});
      spread_chunk(conv, chunk, matrix, totals, offset_grad, mask_grad);
    });
  });
  cuda::transpose_each(conv.dtype, conv.images, conv.in_pixels(), conv.channels, sums.get(),
                       input_grad);
}

template <class T>
__global__ void add_to_totals(const T* __restrict__ sums, int64_t count,
                              double* __restrict__ totals) {
  for (const int64_t i : each_thread(count)) totals[i] += sums[i];
}

template <class T>
void weight_backward(const DeformConv& conv, const T* out_grad, void* weight_grad) {
  const Sizes sizes(conv);
  const int64_t filters = sizes.group_filters, width = sizes.group_width;
  const int64_t size = conv.filters * width;
  const Scratch<T> sums(size), of_chunk(size);
  sum_in_double(sums.get(), size, [&](double* totals) {
    for_each_chunk<T>(conv, [&](Chunk chunk, T* matrix) {
      sample_chunk(conv, chunk, matrix);
      multiply({conv.dtype,
                conv.groups,
                filters,
                width,
                chunk.rows,
                {out_grad + chunk.first_row * conv.filters, filters, 1, conv.filters},
                {matrix, width, sizes.width, 1},
                {of_chunk.get(), filters * width, width, 1}});
      launch_threads(add_to_totals<T>, size, of_chunk.get(), size, totals);
    });
  });
  cuda::transpose_each(conv.dtype, conv.filters, conv.positions(), sizes.group_size, sums.get(),
                       weight_grad);
}

// A kernel writes them, since a CUDA graph cannot record a copy from the host's stack.
__global__ void write_pointers(int64_t members, int64_t* ptr) {
  ptr[0] = 0;
  ptr[1] = members;
}

void bias_backward(const DeformConv& conv, const void* out_grad, void* bias_grad) {
  const int64_t rows = Sizes(conv).rows;
  const Scratch<int64_t> ptr(2);
  launch_blocks(write_pointers, 1, 1, rows, ptr.get());
  cuda::reduce_rows({Reduce::Sum, conv.dtype, out_grad, nullptr, bias_grad, nullptr},
                    {1, rows, conv.filters, 1, rows, ptr.get()});
}

}  // namespace

void deform_conv2d(const DeformConv& conv, const void* weight, const void* bias, void* out) {
  if (conv.filters == 0) return;
  visit_wide_floating(conv.dtype,
                      [&](auto element) { forward<decltype(element)>(conv, weight, bias, out); });
}
OPWHEEL_CUDA_TWIN(deform_conv2d);

void deform_conv2d_backward(const DeformConv& conv, const void* weight, const void* out_grad,
                            void* input_grad, void* offset_grad, void* mask_grad) {
  visit_wide_floating(conv.dtype, [&](auto element) {
    const auto grad = turned_grad<decltype(element)>(conv, out_grad);
    backward(conv, weight, grad.get(), input_grad, offset_grad, mask_grad);
  });
}
OPWHEEL_CUDA_TWIN(deform_conv2d_backward);

void deform_conv2d_weight_backward(const DeformConv& conv, const void* out_grad, void* weight_grad,
                                   void* bias_grad) {
  if (conv.filters == 0) return;
  visit_wide_floating(conv.dtype, [&](auto element) {
    const auto grad = turned_grad<decltype(element)>(conv, out_grad);
    weight_backward(conv, grad.get(), weight_grad);
    bias_backward(conv, grad.get(), bias_grad);
  });
}
OPWHEEL_CUDA_TWIN(deform_conv2d_weight_backward);

}  // namespace opwheel::kernels::cuda
