// A tensor, as far as torch's stable ABI can see one. Each binding implements this.
//
// Note [No torch in the interface]
// The headers of this folder include no torch header, and no type in them holds a std::string,
// whose layout depends on the C++ ABI. So ops/ and kernels/ are compiled once and linked into the
// library of every binding and pin.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "binding/device.h"
#include "kernels/common/dtype.h"

namespace opwheel {

using Shape = std::vector<int64_t>;

class Tensor {
 public:
  // Takes over the binding's object. With torch that is a heap at::Tensor, which is also what the
  // stable ABI's AtenTensorHandle is.
  explicit Tensor(void* handle) : handle_(handle) {}
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept : handle_(other.release()) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Tensor();

  void* handle() const { return handle_; }
  void* release() { return std::exchange(handle_, nullptr); }

  // Uninitialised. Gives nothing if torch cannot allocate it.
  static std::optional<Tensor> try_allocate(const Shape& shape, const Shape& strides, DType dtype,
                                            Device device);
  // Over CPU memory that stays the caller's.
  static Tensor over(void* data, const Shape& shape, const Shape& strides, DType dtype);

  bool is_defined() const;
  bool is_strided() const;
  bool is_contiguous() const;
  Device device() const;
  const char* device_type() const;  // if neither the CPU nor CUDA: "meta", "mps", ...
  DType dtype() const;
  int64_t dim() const;
  int64_t size(int64_t dim) const;
  int64_t numel() const;
  Shape shape() const;
  Shape strides() const;
  void* data() const;
  int64_t storage_offset() const;
  int64_t storage_bytes() const;

  // Another view of the same memory, from `offset` elements past the first.
  Tensor view(const Shape& shape, const Shape& strides, int64_t offset = 0) const;
  // Of the same shape. Converts the dtype, and goes between devices, as needed.
  void copy_from(const Tensor& source) const;
  // torch's own copy, on which that builds.
  void copy_at_once(const Tensor& source) const;
  // torch's scatter_.
  void scatter_from(int64_t dim, const Tensor& index, const Tensor& source) const;
  // torch's mm into this, or its bmm for three dimensions.
  void multiply_from(const Tensor& left, const Tensor& right) const;

 private:
  void* handle_;
};

using OptionalTensor = std::optional<Tensor>;

}  // namespace opwheel
