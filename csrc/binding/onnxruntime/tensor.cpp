// A tensor of our own: the runtime's are always contiguous, and have no views.
#include "binding/tensor.h"

#include <algorithm>

#include "binding/onnxruntime/memory.h"
#include "binding/onnxruntime/outputs.h"
#include "kernels/common/memory.h"
#include "kernels/dense/tiles.h"

namespace opwheel {
namespace {

using onnxruntime::Storage;

struct View {
  std::shared_ptr<const Storage> storage;
  Shape shape, strides;
  int64_t offset;
  DType dtype;
};

const View& held_by(const Tensor& tensor) { return *static_cast<const View*>(tensor.handle()); }

int64_t bytes_spanned(const Shape& shape, const Shape& strides, DType dtype) {
  if (std::count(shape.begin(), shape.end(), 0) > 0) return 0;
  int64_t span = 1;
  for (size_t d = 0; d < shape.size(); ++d) span += (shape[d] - 1) * strides[d];
  return span * size_of(dtype);
}

std::shared_ptr<const Storage> new_storage(int64_t bytes) {
  const std::shared_ptr<void> block(kernels::allocate_scratch({bytes}), kernels::FreeScratch{});
  return std::make_shared<const Storage>(Storage{block.get(), bytes, block});
}

template <class Pointer>
kernels::MatrixOf<Pointer> matrix_of(const Tensor& tensor) {
  const Shape& strides = held_by(tensor).strides;
  return {tensor.data(), strides[0], strides[1]};
}

}  // namespace

namespace onnxruntime {

Tensor tensor_on(std::shared_ptr<const Storage> storage, const Shape& shape, const Shape& strides,
                 DType dtype) {
  return Tensor(new View{std::move(storage), shape, strides, 0, dtype});
}

const Storage* storage_of(const Tensor& tensor) { return held_by(tensor).storage.get(); }

Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t d = shape.size(); d-- > 1;) {
    strides[d - 1] = strides[d] * std::max<int64_t>(shape[d], 1);
  }
  return strides;
}

Tensor own_tensor(const Shape& shape, DType dtype) {
  const Shape strides = contiguous_strides(shape);
  return tensor_on(new_storage(bytes_spanned(shape, strides, dtype)), shape, strides, dtype);
}

}  // namespace onnxruntime

Tensor::Tensor(const Tensor& other) : handle_(new View(held_by(other))) {}

Tensor::~Tensor() { delete static_cast<View*>(handle_); }

OptionalTensor Tensor::try_allocate(const Shape& shape, const Shape& strides, DType dtype,
                                    Device) try {
  const int64_t bytes = bytes_spanned(shape, strides, dtype);
  auto storage = onnxruntime::Outputs::lend(shape, dtype, bytes);
  return onnxruntime::tensor_on(storage ? storage : new_storage(bytes), shape, strides, dtype);
} catch (const std::bad_alloc&) {
  return std::nullopt;
}

Tensor Tensor::over(void* data, const Shape& shape, const Shape& strides, DType dtype) {
  const Storage storage{data, bytes_spanned(shape, strides, dtype), nullptr};
  return onnxruntime::tensor_on(std::make_shared<const Storage>(storage), shape, strides, dtype);
}

bool Tensor::is_defined() const { return true; }

bool Tensor::is_strided() const { return true; }

bool Tensor::is_contiguous() const {
  const View& view = held_by(*this);
  int64_t expected = 1;
  for (size_t d = view.shape.size(); d-- > 0;) {
    if (view.shape[d] != 1 && view.strides[d] != expected) return numel() == 0;
    expected *= view.shape[d];
  }
  return true;
}

Device Tensor::device() const { return {}; }

const char* Tensor::device_type() const { return "cpu"; }

DType Tensor::dtype() const { return held_by(*this).dtype; }

int64_t Tensor::dim() const { return held_by(*this).shape.size(); }

int64_t Tensor::size(int64_t d) const { return held_by(*this).shape.at(d < 0 ? d + dim() : d); }

int64_t Tensor::numel() const {
  int64_t count = 1;
  for (const int64_t size : held_by(*this).shape) count *= size;
  return count;
}

Shape Tensor::shape() const { return held_by(*this).shape; }

Shape Tensor::strides() const { return held_by(*this).strides; }

void* Tensor::data() const {
  const View& view = held_by(*this);
  if (view.storage->bytes == 0) return view.storage->data;
  return static_cast<char*>(view.storage->data) + view.offset * size_of(view.dtype);
}

int64_t Tensor::storage_offset() const { return held_by(*this).offset; }

int64_t Tensor::storage_bytes() const { return held_by(*this).storage->bytes; }

Tensor Tensor::view(const Shape& shape, const Shape& strides, int64_t offset) const {
  const View& whole = held_by(*this);
  return Tensor(new View{whole.storage, shape, strides, whole.offset + offset, whole.dtype});
}

// Only CUDA asks for a batch of products.
void Tensor::multiply_from(const Tensor& left, const Tensor& right) const {
  kernels::multiply_without_torch({dtype(), size(0), size(1), left.size(1),
                                   matrix_of<const void*>(left), matrix_of<const void*>(right),
                                   matrix_of<void*>(*this)});
}

}  // namespace opwheel
