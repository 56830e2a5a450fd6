#include "binding/stable/values.h"

#include <memory>

namespace opwheel::binding {
namespace {

template <class Item>
Item take(StableIValue boxed) {
  if constexpr (std::is_same_v<Item, Tensor>) {
    return Tensor(reinterpret<AtenTensorHandle>(boxed));
  } else {
    return reinterpret<Item>(boxed);
  }
}

template <class Item>
std::vector<Item> take_list(StableListHandle list) {
  size_t count = 0;
  OPWHEEL_CHECKED(torch_list_size(list, &count));
  std::vector<Item> items;
  items.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    StableIValue item = 0;
    OPWHEEL_CHECKED(torch_list_get_item(list, i, &item));
    items.push_back(take<Item>(item));
  }
  OPWHEEL_CHECKED(torch_delete_list(list));
  return items;
}

String take_string(StringHandle handle) {
  const char* bytes = nullptr;
  size_t count = 0;
  OPWHEEL_CHECKED(torch_string_c_str(handle, &bytes));
  OPWHEEL_CHECKED(torch_string_length(handle, &count));
  String string(bytes, bytes + count);
  OPWHEEL_CHECKED(torch_delete_string(handle));
  return string;
}

// A null optional.
StableIValue give(std::monostate) { return 0; }
StableIValue give(int64_t number) { return reinterpret<StableIValue>(number); }
StableIValue give(double number) { return reinterpret<StableIValue>(number); }
StableIValue give(bool flag) { return flag; }
StableIValue give(Tensor& tensor) { return reinterpret<StableIValue>(tensor.release()); }

StableIValue give(String& string) {
  StringHandle handle = nullptr;
  OPWHEEL_CHECKED(
      torch_new_string_handle(string.empty() ? "" : string.data(), string.size(), &handle));
  return reinterpret<StableIValue>(handle);
}

template <class Item>
StableIValue give(std::vector<Item>& items) {
  StableListHandle list = nullptr;
  OPWHEEL_CHECKED(torch_new_list_reserve_size(items.size(), &list));
  for (Item& item : items) OPWHEEL_CHECKED(torch_list_push_back(list, give(item)));
  return reinterpret<StableIValue>(list);
}

}  // namespace

Value take_argument(StableIValue boxed, const Argument& declared) {
  if (declared.optional) {
    const std::unique_ptr<StableIValue> inner(reinterpret<StableIValue*>(boxed));
    if (!inner) return {};
    boxed = *inner;
  }
  switch (declared.type) {
    case Type::Int: return take<int64_t>(boxed);
    case Type::Float: return take<double>(boxed);
    case Type::Bool: return take<bool>(boxed);
    case Type::String: return take_string(reinterpret<StringHandle>(boxed));
    case Type::IntList: return take_list<int64_t>(reinterpret<StableListHandle>(boxed));
    case Type::TensorList: return take_list<Tensor>(reinterpret<StableListHandle>(boxed));
    case Type::Tensor: break;
  }
  Tensor tensor = take<Tensor>(boxed);
  if (declared.optional && !tensor.is_defined()) return {};
  return tensor;
}

StableIValue give_result(Value& result, const Argument& declared) {
  const StableIValue boxed = std::visit([](auto& value) { return give(value); }, result);
  const bool is_wrapped = declared.optional && !std::holds_alternative<std::monostate>(result);
  return is_wrapped ? reinterpret<StableIValue>(new StableIValue(boxed)) : boxed;
}

}  // namespace opwheel::binding
