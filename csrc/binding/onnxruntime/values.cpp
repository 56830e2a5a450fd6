#include "binding/onnxruntime/values.h"

#include <algorithm>
#include <memory>

#include "binding/onnxruntime/memory.h"
#include "binding/text.h"

namespace opwheel::onnxruntime {
namespace {

DType dtype_of(int element_type) {
  const int* const found =
      std::find(std::begin(kElementTypes), std::end(kElementTypes), element_type);
  return found == std::end(kElementTypes) ? DType::Other
                                          : static_cast<DType>(found - kElementTypes);
}

template <class T>
T number_in(const Tensor& input, DType dtype) {
  T number{};
  Tensor::over(&number, input.shape(), input.strides(), dtype).copy_at_once(input);
  return number;
}

Tensor copy_of(const void* data, const Shape& shape, DType dtype) {
  const Tensor copy = own_tensor(shape, dtype);
  copy.copy_at_once(Tensor::over(const_cast<void*>(data), shape, copy.strides(), dtype));
  return copy;
}

struct Flatten {
  void operator()(std::monostate) const {}
  void operator()(Tensor& tensor) const { all.push_back(std::move(tensor)); }
  void operator()(Tensors& list) const { std::for_each(list.begin(), list.end(), *this); }
  void operator()(int64_t number) const { all.push_back(copy_of(&number, {}, DType::Int64)); }
  void operator()(double number) const { all.push_back(copy_of(&number, {}, DType::Float64)); }
  void operator()(bool flag) const { all.push_back(copy_of(&flag, {}, DType::Bool)); }
  template <class Item>
  void operator()(std::vector<Item>& items) const {
    const DType dtype = std::is_same_v<Item, char> ? DType::UInt8 : DType::Int64;
    all.push_back(copy_of(items.data(), {static_cast<int64_t>(items.size())}, dtype));
  }

  Tensors& all;
};

}  // namespace

Tensor tensor_over(Api api, const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  api.check(api.GetTensorTypeAndShape(value, &info));
  const auto release = [api](auto* owned) { api.ReleaseTensorTypeAndShapeInfo(owned); };
  const std::unique_ptr<OrtTensorTypeAndShapeInfo, decltype(release)> owner(info, release);
  int element_type = 0;
  size_t rank = 0;
  api.check(api.GetTensorElementType(info, &element_type));
  api.check(api.GetDimensionsCount(info, &rank));
  Shape shape(rank);
  api.check(api.GetDimensions(info, shape.data(), rank));
  // No op writes to an argument. The getter for reading came with onnxruntime 1.23.
  void* data = nullptr;
  api.check(api.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  return Tensor::over(data, shape, contiguous_strides(shape), dtype_of(element_type));
}

Value argument_from(const Argument& argument, Tensor input) {
  if (argument.type == Type::Tensor) return input;
  const bool is_list = argument.type == Type::IntList, is_float = argument.type == Type::Float;
  if (!is_integral(input.dtype()) && !(is_float && is_floating(input.dtype()))) {
    fail(argument.name, " must be ", name_of_type(argument.type), ", but is ", input.dtype());
  }
  if (is_list ? input.dim() != 1 : input.numel() != 1) {
    fail(argument.name, " must be ", is_list ? "a vector" : "one number", ", but has shape ",
         input.shape());
  }
  if (is_float) return number_in<double>(input, DType::Float64);
  if (argument.type == Type::Bool) return number_in<bool>(input, DType::Bool);
  if (!is_list) return number_in<int64_t>(input, DType::Int64);
  Shape list(input.numel());
  Tensor::over(list.data(), input.shape(), {1}, DType::Int64).copy_at_once(input);
  return list;
}

Tensors flattened(Values results) {
  Tensors all;
  for (Value& result : results) std::visit(Flatten{all}, result);
  return all;
}

}  // namespace opwheel::onnxruntime
