// What Tensor does alike on all bindings.
#include "binding/tensor.h"

#include <algorithm>

#include "binding/binding.h"
#include "kernels/common/fork.h"

namespace opwheel {
namespace {

// torch copies this many elements on the calling thread.
constexpr int64_t kMostOnOneThread = 16384;

void copy_in_pieces(const Tensor& target, const Tensor& source) {
  if (target.numel() <= kMostOnOneThread) return target.copy_at_once(source);
  Shape shape = target.shape();
  const Shape to = target.strides(), from = source.strides();
  const size_t dim =
      std::find_if(shape.begin(), shape.end(), [](int64_t n) { return n > 1; }) - shape.begin();
  const int64_t size = shape[dim];
  const int64_t step = std::max<int64_t>(kMostOnOneThread / (target.numel() / size), 1);
  for (int64_t first = 0; first < size; first += step) {
    shape[dim] = std::min(step, size - first);
    copy_in_pieces(target.view(shape, to, first * to[dim]),
                   source.view(shape, from, first * from[dim]));
  }
}

}  // namespace

void Tensor::copy_from(const Tensor& source) const {
  // In a child of fork, torch would wait for ever for threads that are gone.
  const bool must_split = kernels::is_forked_child() && numel() > kMostOnOneThread &&
                          device().is_cpu() && source.device().is_cpu() &&
                          !binding::wants_gradient(*this) && !binding::wants_gradient(source);
  if (!must_split) return copy_at_once(source);
  copy_in_pieces(*this, source);
  // This moves nothing, but tells autograd of the write, which a view of the stable ABI does not.
  copy_at_once(*this);
}

}  // namespace opwheel
