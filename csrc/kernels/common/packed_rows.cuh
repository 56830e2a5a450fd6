// Dense operands that are read several columns at a time.
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/memory.cuh"

namespace opwheel::kernels::cuda {

// Calls `body` with the length of a pack, as a constant. Doubles are not worth the code.
template <class T, class Body>
void visit_pack(int64_t width, const Body& body) {
  if constexpr (sizeof(T) < 8) {
    if (width % 4 == 0) return body(std::integral_constant<int, 4>{});
  }
  body(std::integral_constant<int, 1>{});
}

// The rare operand that is not aligned is copied, so that no address decides the order of a sum.
template <class T, int N>
class PackedRows {
 public:
  PackedRows(const void* data, int64_t rows, int64_t width) : data_(data) {
    if (are_aligned(sizeof(Pack<T, N>), data)) return;
    copy_ = Scratch<T>(rows, width);
    copy_on_device(data, rows * width * sizeof(T), copy_.get());
    data_ = copy_.get();
  }

  const Pack<T, N>* get() const { return static_cast<const Pack<T, N>*>(data_); }
  const T* elements() const { return static_cast<const T*>(data_); }

 private:
  const void* data_;
  Scratch<T> copy_;
};

}  // namespace opwheel::kernels::cuda
