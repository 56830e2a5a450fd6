#include "capi/values.h"

#include <algorithm>
#include <memory>

#include "binding/text.h"
#include "capi/handles.h"

namespace opwheel::capi {
namespace {

// In Type's order.
constexpr const char* kTypes[] = {"a tensor", "an int",         "a float",          "a bool",
                                  "a string", "a list of ints", "a list of tensors"};

[[noreturn]] void fail_type(const Argument& argument, std::string_view given) {
  fail(argument.name, " must be ", kTypes[static_cast<int>(argument.type)],
       argument.optional ? " or None" : "", ", but is ", given);
}

template <class Item>
std::vector<Item> items_of(const opwheel_items* items, Type type, const Argument& argument) {
  if (argument.type != type) fail_type(argument, kTypes[static_cast<int>(type)]);
  if (!items) fail(argument.name, " has NULL for its opwheel_items");
  if (items->count < 0) fail(argument.name, " has the count ", items->count);
  if (items->count == 0) return {};
  if (!items->data) fail(argument.name, " has the count ", items->count, ", but its data is NULL");
  const auto* first = static_cast<const Item*>(items->data);
  return {first, first + items->count};
}

Tensors tensors_of(const opwheel_items* items, const Argument& argument) {
  Tensors tensors;
  for (const auto* handle : items_of<opwheel_tensor*>(items, Type::TensorList, argument)) {
    if (!handle || !borrow(handle).is_defined()) {
      fail(argument.name, "[", tensors.size(), "] must be a tensor, but is None");
    }
    tensors.push_back(borrow(handle));
  }
  return tensors;
}

// The items lie behind their opwheel_items, in one allocation.
struct FreeItems {
  void operator()(const opwheel_items* items) const { opwheel_items_free(items); }
};
using OwnedItems = std::unique_ptr<const opwheel_items, FreeItems>;

template <class Item>
OwnedItems copy_of(const std::vector<Item>& items) {
  char* block = new char[sizeof(opwheel_items) + items.size() * sizeof(Item) + 1]();
  auto* data = reinterpret_cast<Item*>(block + sizeof(opwheel_items));
  std::copy(items.begin(), items.end(), data);
  return OwnedItems(new (block) opwheel_items{data, static_cast<int64_t>(items.size())});
}

// Says where each result is. The tensors are still the values' own.
struct Describe {
  std::vector<OwnedItems>& lists;

  opwheel_value operator()(std::monostate) const { return {OPWHEEL_KIND_NONE, {}}; }
  opwheel_value operator()(int64_t number) const { return {OPWHEEL_KIND_INT, {number}}; }
  opwheel_value operator()(bool flag) const { return {OPWHEEL_KIND_BOOL, {flag}}; }
  opwheel_value operator()(double number) const {
    opwheel_value value{OPWHEEL_KIND_FLOAT, {}};
    value.as.real = number;
    return value;
  }
  opwheel_value operator()(const Tensor& tensor) const {
    opwheel_value value{OPWHEEL_KIND_TENSOR, {}};
    value.as.tensor = static_cast<opwheel_tensor*>(tensor.handle());
    return value;
  }
  opwheel_value operator()(const String& string) const { return list(OPWHEEL_KIND_STRING, string); }
  opwheel_value operator()(const Shape& ints) const { return list(OPWHEEL_KIND_INTS, ints); }
  opwheel_value operator()(const Tensors& tensors) const {
    std::vector<opwheel_tensor*> handles;
    for (const Tensor& tensor : tensors) handles.push_back((*this)(tensor).as.tensor);
    return list(OPWHEEL_KIND_TENSORS, handles);
  }

  template <class Item>
  opwheel_value list(opwheel_kind kind, const std::vector<Item>& items) const {
    opwheel_value value{kind, {}};
    value.as.items = lists.emplace_back(copy_of(items)).get();
    return value;
  }
};

}  // namespace

Value take_argument(const opwheel_value& given, const Argument& argument) {
  const Type type = argument.type;
  const auto none = [&](std::string_view spelling) {
    if (!argument.optional) fail_type(argument, spelling);
    return Value();
  };
  switch (given.kind) {
    case OPWHEEL_KIND_DEFAULT: return default_of(argument);
    case OPWHEEL_KIND_NONE: return none("None");
    case OPWHEEL_KIND_TENSOR: {
      if (!given.as.tensor) return none("a null handle");
      if (type != Type::Tensor) fail_type(argument, "a tensor");
      Tensor tensor = borrow(given.as.tensor);
      return tensor.is_defined() ? std::move(tensor) : none("an undefined tensor");
    }
    case OPWHEEL_KIND_INT:
      if (type == Type::Int) return given.as.integer;
      if (type == Type::Float) return static_cast<double>(given.as.integer);
      fail_type(argument, text("the int ", given.as.integer));
    case OPWHEEL_KIND_FLOAT:
      if (type == Type::Float) return given.as.real;
      fail_type(argument, text("the float ", given.as.real));
    case OPWHEEL_KIND_BOOL:
      if (type == Type::Bool) return given.as.integer != 0;
      fail_type(argument, given.as.integer ? "true" : "false");
    case OPWHEEL_KIND_SEED: fail_type(argument, "a request for a seed");
    case OPWHEEL_KIND_STRING: return items_of<char>(given.as.items, Type::String, argument);
    case OPWHEEL_KIND_INTS: return items_of<int64_t>(given.as.items, Type::IntList, argument);
    case OPWHEEL_KIND_TENSORS: return tensors_of(given.as.items, argument);
    default: fail(argument.name, " has the kind ", given.kind, ", which is not an opwheel_kind");
  }
}

void give_results(Values& values, opwheel_value* results) {
  std::vector<OwnedItems> lists;
  std::vector<opwheel_value> given;
  given.reserve(values.size());
  for (const Value& value : values) given.push_back(std::visit(Describe{lists}, value));

  std::copy(given.begin(), given.end(), results);
  for (OwnedItems& list : lists) static_cast<void>(list.release());
  for (Value& value : values) for_each_tensor(value, [](Tensor& tensor) { tensor.release(); });
}

}  // namespace opwheel::capi

void opwheel_items_free(const opwheel_items* items) {
  delete[] reinterpret_cast<const char*>(items);
}
