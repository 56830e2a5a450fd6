// Calls a plain C++ function with a schema's arguments, and gives its results as values.
#pragma once

#include <string>
#include <tuple>

#include "binding/operator.h"

namespace opwheel::ops {
namespace boxing {

template <class T>
struct Unbox {
  static T from(Value& value) { return std::get<T>(std::move(value)); }
};
template <>
struct Unbox<std::string_view> {
  static std::string_view from(Value& value) { return view_of(std::get<String>(value)); }
};
template <class T>
struct Unbox<std::optional<T>> {
  static std::optional<T> from(Value& value) {
    if (std::holds_alternative<std::monostate>(value)) return std::nullopt;
    return Unbox<T>::from(value);
  }
};

template <class T>
Value box(T result) {
  return Value(std::in_place_type<T>, std::move(result));
}
inline Value box(const std::string& result) { return String(result.begin(), result.end()); }
template <class T>
Value box(std::optional<T> result) {
  return result ? box(std::move(*result)) : Value();
}

template <class... Results>
Values box_all(std::tuple<Results...> results) {
  Values values;
  std::apply([&](auto&... result) { (values.push_back(box(std::move(result))), ...); }, results);
  return values;
}
template <class Result>
Values box_all(Result result) {
  return box_all(std::make_tuple(std::move(result)));
}

template <class Result, class... Parameters, size_t... I>
Values call(Result (*function)(Parameters...), Values& arguments, std::index_sequence<I...>) {
  return box_all(function(Unbox<std::decay_t<Parameters>>::from(arguments.at(I))...));
}
template <class Result, class... Parameters>
Values call(Result (*function)(Parameters...), Values& arguments) {
  return call(function, arguments, std::index_sequence_for<Parameters...>{});
}

}  // namespace boxing

template <auto Function>
Values call_boxed(Values& arguments) {
  return boxing::call(Function, arguments);
}

}  // namespace opwheel::ops
