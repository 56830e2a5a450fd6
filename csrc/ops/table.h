// The one table of ops. Registration, gradients, aliases and the Python shim all derive from it.
#pragma once

#include <deque>
#include <initializer_list>
#include <tuple>

#include "binding/operator.h"

namespace opwheel::ops {

using OptionalSize = std::optional<int64_t>;

// An upstream name for one of our ops.
struct Alias {
  Operator alias;
  const Operator* op;
  std::vector<Formula> arguments;  // the op's, from those of the alias
  int out;                         // the position of `out`, which receives the first result, or -1
};

Values run_alias(const Alias& alias, Values& arguments);

struct GradientText {
  const char* arguments;  // one, or several with commas between
  const char* formula;    // see Note [Formulas]
};

// See Note [Autocast].
struct AutocastLike {
  const char* argument;
};

class Table {
 public:
  // `Function` takes the schema's arguments as Tensor, int64_t, double, bool or Shape, or a
  // std::optional of one, and gets only dense tensors, on the current device.
  template <auto Function>
  void op(const char* schema, std::initializer_list<GradientText> gradients = {},
          AutocastLike autocast = {}) {
    add_op(
        schema, [](Values& arguments) { return unbox_and_call(Function, arguments); }, gradients,
        autocast);
  }

  // `call` names an op that is already in the table, and all its arguments: Note [Formulas].
  void alias(const char* schema, const char* call);
  void aliases(std::initializer_list<const char*> schemas, const char* call) {
    for (const char* schema : schemas) alias(schema, call);
  }

  const std::deque<Operator>& ops() const { return ops_; }
  const std::deque<Alias>& aliases() const { return aliases_; }

 private:
  void add_op(const char* schema, Values (*function)(Values&),
              std::initializer_list<GradientText> gradients, AutocastLike autocast);

  template <class T>
  struct Unbox {
    static T from(Value& value) { return std::get<T>(std::move(value)); }
  };
  template <class T>
  struct Unbox<std::optional<T>> {
    static std::optional<T> from(Value& value) {
      if (std::holds_alternative<std::monostate>(value)) return std::nullopt;
      return Unbox<T>::from(value);
    }
  };

  static Value as_value(OptionalTensor tensor) {
    return tensor ? Value(std::move(*tensor)) : Value();
  }
  static Value as_value(int64_t number) { return number; }

  template <class... Results>
  static Values box(std::tuple<Results...> results) {
    Values values;
    std::apply([&](auto&... result) { (values.push_back(as_value(std::move(result))), ...); },
               results);
    return values;
  }
  template <class Result>
  static Values box(Result result) {
    return box(std::make_tuple(std::move(result)));
  }

  template <class Result, class... Parameters, size_t... I>
  static Values unbox_and_call(Result (*function)(Parameters...), Values& arguments,
                               std::index_sequence<I...>) {
    return box(function(Unbox<std::decay_t<Parameters>>::from(arguments.at(I))...));
  }
  template <class Result, class... Parameters>
  static Values unbox_and_call(Result (*function)(Parameters...), Values& arguments) {
    return unbox_and_call(function, arguments, std::index_sequence_for<Parameters...>{});
  }

  std::deque<Operator> ops_;
  std::deque<Alias> aliases_;
};

// Built on first use, and never destroyed: torch may call an op while the process exits.
const Table& table();

// One for each file of ops.
void add_box_iou_ops(Table& table);
void add_build_ops(Table& table);
void add_deform_conv2d_ops(Table& table);
void add_fps_ops(Table& table);
void add_gather_ops(Table& table);
void add_generalized_spmm_ops(Table& table);
void add_graclus_ops(Table& table);
void add_grid_ops(Table& table);
void add_member_ops(Table& table);
void add_neighbors_ops(Table& table);
void add_nms_ops(Table& table);
void add_old_calls(Table& table);
void add_out_ops(Table& table);
void add_random_walk_ops(Table& table);
void add_roi_ops(Table& table);
void add_scatter_ops(Table& table);
void add_segment_ops(Table& table);
void add_softmax_ops(Table& table);
void add_spline_ops(Table& table);
void add_spmm_ops(Table& table);
void add_spspmm_ops(Table& table);
void add_structure_ops(Table& table);

}  // namespace opwheel::ops
