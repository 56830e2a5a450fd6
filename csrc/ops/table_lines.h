// What a file of ops writes its lines of the table with. The file ends as in:
//
//   constexpr void add_ops(TableLines& table) { table.op<nms>(...); ... }
//   extern constexpr OpFile nms_ops = op_file<add_ops>;
//
// CMake finds the last line. The compiler runs add_ops once, to count its lines.
#pragma once

#include <initializer_list>

#include "binding/bare_kernel.h"
#include "ops/boxing.h"

namespace opwheel::ops {

struct Table;

using OptionalSize = std::optional<int64_t>;

struct GradientText {
  const char* arguments;  // one, or several with commas between
  const char* formula;    // see Note [Formulas]
};

// See Note [Autocast].
struct AutocastLike {
  const char* argument;
};

class TableLines {
 public:
  // This one only counts.
  constexpr TableLines() = default;
  TableLines(Table& table, const BareKernel* kernels) : table_(&table), kernels_(kernels) {}

  // `Function` takes the schema's arguments, and gives a result or a std::tuple of them:
  //   Tensor, Tensor[]    Tensor, Tensors; all dense, and on the current device
  //   int, int[]          int64_t, Shape; a size is a SymInt in the schema
  //   float, bool         double, bool
  //   str                 std::string_view, and as a result std::string
  //   T?                  std::optional
  template <auto Function>
  constexpr TableLines& op(const char* schema, std::initializer_list<GradientText> gradients = {},
                           AutocastLike autocast = {}) {
    if (table_) add_op(schema, call_boxed<Function>, gradients, autocast);
    kernel_count_ += gradients.size() ? 2 : 1;
    return *this;
  }

  // After a public op: the names of its results, with commas between, and what it does.
  constexpr TableLines& gives(const char* results, const char* summary) {
    if (table_) describe_last_op(results, summary);
    return *this;
  }

  // After an op: a term of its forward derivative, in `arguments` as for a gradient.
  constexpr TableLines& tangent(const char* arguments, const char* formula) {
    if (table_) add_tangent_to_last_op(arguments, formula);
    return *this;
  }
  // The same, where that term is the op itself on the tangents of those arguments.
  constexpr TableLines& linear_in(const char* arguments) { return tangent(arguments, nullptr); }

  // After a random op: its last argument, a tensor that callers draw from torch's generator.
  constexpr TableLines& draws(const char* seed) {
    if (table_) set_seed_of_last_op(seed);
    return *this;
  }

  // After an op: a tensor, not its first, that the host reads, and that may be on the CPU already.
  constexpr TableLines& reads_on_host(const char* argument) {
    if (table_) set_host_argument_of_last_op(argument);
    return *this;
  }

  // `call` names an op of any file, and all its arguments, and may take one of its results:
  // Note [Formulas].
  constexpr void alias(const char* schema, const char* call) {
    if (table_) add_alias(schema, call);
    ++kernel_count_;
  }
  constexpr void aliases(std::initializer_list<const char*> schemas, const char* call) {
    for (const char* schema : schemas) alias(schema, call);
  }

  constexpr size_t kernel_count() const { return kernel_count_; }

 private:
  void add_op(const char* schema, Values (*function)(Values&),
              std::initializer_list<GradientText> gradients, AutocastLike autocast);
  void describe_last_op(const char* results, const char* summary);
  void add_tangent_to_last_op(const char* arguments, const char* formula);
  void set_seed_of_last_op(const char* seed);
  void set_host_argument_of_last_op(const char* argument);
  void add_alias(const char* schema, const char* call);

  Table* table_ = nullptr;
  const BareKernel* kernels_ = nullptr;
  size_t kernel_count_ = 0;
};

using OpFile = void (*)(Table&);

template <void (*Add)(TableLines&)>
void op_file(Table& table) {
  constexpr size_t kCount = [] {
    TableLines counting;
    Add(counting);
    return counting.kernel_count();
  }();
  static constexpr auto kKernels = bare_kernels<Add>(std::make_index_sequence<kCount>{});
  TableLines lines(table, kKernels.data());
  Add(lines);
}

}  // namespace opwheel::ops
