// Reductions by an index: scatter_*, and segment_*_coo, whose index must be sorted.
#include "kernels/scatter/scatter.h"

#include "kernels/scatter/gather.h"
#include "ops/groups.h"
#include "ops/reduction.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

// Broadcasting to an empty `src` may leave the index no values, and then the given one decides.
int64_t count_of_groups(const Tensor& given, const CompactIndex& index) {
  if (index.values.count() > 0) return index.values.highest() + 1;
  return Indices("index", given, given.numel(), given.dim()).highest() + 1;
}

// As upstream, `initial` overrules dim_size.
kernels::GroupIndex groups_to_reduce(const Tensor& src, const Tensor& given,
                                     const CompactIndex& index, int64_t dim,
                                     const OptionalTensor& initial, OptionalSize dim_size) {
  if (initial) {
    check_initial(*initial, src, dim);
    dim_size = initial->size(dim);
  }
  const int64_t count = dim_size ? *dim_size : count_of_groups(given, index);
  check_size("dim_size", count);
  const std::string_view bound = initial ? "the size of out (initial) is" : "dim_size is";
  return checked_groups(index, src.shape(), dim, count, bound);
}

template <Reduce R>
auto reduce_by_index(const Tensor& src, const Tensor& given, const CompactIndex& index, int64_t dim,
                     const OptionalTensor& initial, OptionalSize dim_size) {
  check_reducible<R>("src", src);
  OptionalTensor repeated;
  const auto groups = of_parts(groups_to_reduce(src, given, index, dim, initial, dim_size), index,
                               src.dtype(), repeated);
  const DType dtype = index.per_column ? wide(src.dtype()) : kernel_dtype(src.dtype());
  return run_reduction<R>(
      src, initial, with_size(src.shape(), dim, groups.groups), dtype,
      [&](const auto& reduction) { OPWHEEL_KERNEL(scatter)(reduction, groups); });
}

template <Reduce R>
auto scatter(const Tensor& src, const Tensor& index, int64_t dim, const OptionalTensor& initial,
             OptionalSize dim_size) {
  dim = checked_dim(dim, "src", src);
  return reduce_by_index<R>(src, index, compact_index(index, src.shape(), dim), dim, initial,
                            dim_size);
}

template <Reduce R>
auto segment_coo(const Tensor& src, const Tensor& index, const OptionalTensor& initial,
                 OptionalSize dim_size) {
  const int64_t dim = last_dim_of("index", index, src);
  const CompactIndex compact = compact_index(index, src.shape(), dim);
  compact.values.check_sorted();
  return reduce_by_index<R>(src, index, compact, dim, initial, dim_size);
}

// pyg-lib's mean, in which `initial` is only what an empty segment gives.
Tensor mean_or_initial(const Tensor& src, const Tensor& index, const OptionalTensor& initial,
                       OptionalSize dim_size) {
  if (!initial) return segment_coo<Reduce::Mean>(src, index, std::nullopt, dim_size);
  check_numbers("src", src);
  const int64_t dim = last_dim_of("index", index, src);
  const CompactIndex compact = compact_index(index, src.shape(), dim);
  compact.values.check_sorted();
  OptionalTensor repeated;
  const auto groups = of_parts(groups_to_reduce(src, index, compact, dim, initial, dim_size),
                               compact, src.dtype(), repeated);
  const Tensor means =
      reduce_by_index<Reduce::Mean>(src, index, compact, dim, std::nullopt, groups.groups);
  const Tensor out = allocate(means.shape(), src.dtype());
  out.copy_from(*initial);
  if (src.numel() > 0) {
    OPWHEEL_KERNEL(copy_filled_groups)(groups, part_of(src.dtype()), means.data(), out.data());
  }
  return out;
}

// The result stays in the wide dtype, so that the gradient of a product is rounded only once.
Tensor product_of_others(const Tensor& src, const Tensor& index, int64_t dim,
                         const OptionalTensor& tangent, OptionalSize dim_size) {
  check_floating("src", src);
  dim = checked_dim(dim, "src", src);
  const Shape members = src.shape();
  if (tangent) {
    check_dtype("tangent", *tangent, wide(src.dtype()));
    check_shape("tangent", *tangent, members);
  }
  const CompactIndex compact = compact_index(index, members, dim);
  OptionalTensor numbers;
  const auto groups = labelled_groups(compact, members, dim, dim_size, numbers);

  const DType dtype = wide(src.dtype());
  const Tensor out = allocate(members, dtype);
  if (out.numel() > 0) {
    OPWHEEL_KERNEL(product_of_others)(groups, dtype, dense(src, dtype).data(),
                                      data_or_null(dense(tangent, dtype)), out.data());
  }
  return out;
}

constexpr GradientText kScatterWinner = {"src", TO_WINNERS("dim")};
constexpr GradientText kScatterUnbeaten = {"initial", WHERE_UNBEATEN("grad", "dim")};
constexpr GradientText kCooWinner = {"src", TO_WINNERS("index.last_dim")};
constexpr GradientText kCooUnbeaten = {"initial", WHERE_UNBEATEN("grad", "index.last_dim")};

constexpr AutocastLike kLikeInitial{"initial"};

// The reductions of one kind differ in their name and results only.
#define SCATTER(op) \
  "opwheel::" op    \
  "(Tensor src, Tensor index, int dim=-1, Tensor? initial=None, SymInt? dim_size=None)"
#define COO(op) \
  "opwheel::" op "(Tensor src, Tensor index, Tensor? initial=None, SymInt? dim_size=None)"
#define SCATTER_ALIASES(op, results)                                                          \
  table.aliases({"torch_scatter::" op "(Tensor src, Tensor index, int dim, Tensor(a!)? out, " \
                 "SymInt? dim_size) -> " results,                                             \
                 "pyg::" op "(Tensor src, Tensor index, int dim=-1, Tensor(a!)? out=None, "   \
                 "SymInt? dim_size=None) -> " results},                                       \
                op "(src, index, dim, out, dim_size)")
#define COO_IN_TORCH_SCATTER(op, results) \
  "torch_scatter::" op "(Tensor src, Tensor index, Tensor(a!)? out, SymInt? dim_size) -> " results
#define COO_IN_PYG(op, results) \
  "pyg::" op "(Tensor src, Tensor index, Tensor(a!)? out=None, SymInt? dim_size=None) -> " results
#define COO_ALIASES(op, results)                                              \
  table.aliases({COO_IN_TORCH_SCATTER(op, results), COO_IN_PYG(op, results)}, \
                op "(src, index, out, dim_size)")

#define OTHERS "_product_of_others(src, index, dim, None, result0.size(dim))"
#define GRADIENT_OF_PRODUCT "aten.mul.Tensor(" OTHERS ", _gather(grad, index, dim, None, False))"
#define TANGENT_OF_PRODUCT \
  "scatter_sum(aten.mul.Tensor(" OTHERS ", src.tangent), index, dim, None, result0.size(dim))"
// The derivatives of a product are symmetric, so one along `grad` is also the gradient.
#define OTHERS_ALONG(direction)                                         \
  "python.product_of_others_twice(src, index, dim, tangent, " direction \
  ") if tangent else _product_of_others(src, index, dim, " direction ", dim_size)"

#define SCATTER_SUMMARY(noun) \
  "The " noun " of the elements of src that share a value of index along dim, and of initial."
#define COO_SUMMARY(noun) \
  "The " noun " of the elements of src that share a value of the sorted index, and of initial."

constexpr void add_ops(TableLines& table) {
  table
      .op<scatter<Reduce::Sum>>(
          SCATTER("scatter_sum") " -> Tensor",
          {{"src", "_gather(grad, index, dim, src.size(dim), False)"}, {"initial", "grad"}},
          kLikeInitial)
      .linear_in("src, initial")
      .gives("output", SCATTER_SUMMARY("sum"));
  table
      .op<scatter<Reduce::FloorMean>>(
          SCATTER("scatter_mean") " -> Tensor",
          {{"src", "_gather(grad, index, dim, src.size(dim), True)"},
           {"initial", "scatter_mean(aten.zeros_like(src), index, dim, grad)"}},
          kLikeInitial)
      .linear_in("src, initial")
      .gives("output", SCATTER_SUMMARY("mean"));
  table
      .op<scatter<Reduce::Product>>(SCATTER("scatter_mul") " -> Tensor",
                                    {{"src", "aten.mul.Tensor(" GRADIENT_OF_PRODUCT
                                             ", _gather(initial, index, dim, None, False)) "
                                             "if initial else " GRADIENT_OF_PRODUCT},
                                     {"initial", "scatter_mul(src, index, dim, grad)"}},
                                    kLikeInitial)
      .tangent("src", "aten.mul.Tensor(" TANGENT_OF_PRODUCT
                      ", initial) if initial else " TANGENT_OF_PRODUCT)
      .linear_in("initial")
      .gives("output", SCATTER_SUMMARY("product"));
  table
      .op<scatter<Reduce::Min>>(SCATTER("scatter_min") " -> (Tensor, Tensor)",
                                {kScatterWinner, kScatterUnbeaten}, kLikeInitial)
      .TANGENTS_OF_WINNERS("dim")
      .gives("output, arg", SCATTER_SUMMARY("minimum"));
  table
      .op<scatter<Reduce::Max>>(SCATTER("scatter_max") " -> (Tensor, Tensor)",
                                {kScatterWinner, kScatterUnbeaten}, kLikeInitial)
      .TANGENTS_OF_WINNERS("dim")
      .gives("output, arg", SCATTER_SUMMARY("maximum"));
  table
      .op<product_of_others>(
          "opwheel::_product_of_others(Tensor src, Tensor index, int dim, Tensor? tangent, "
          "SymInt? dim_size=None) -> Tensor",
          {{"src", OTHERS_ALONG("grad")},
           {"tangent", "_product_of_others(src, index, dim, grad, dim_size)"}})
      .tangent("src", OTHERS_ALONG("aten.type_as(src.tangent, result0)"))
      .linear_in("tangent");

  table
      .op<segment_coo<Reduce::Sum>>(
          COO("segment_sum_coo") " -> Tensor",
          {{"src", "_gather(grad, index, index.last_dim, src.size(index.last_dim), False)"},
           {"initial", "grad"}},
          kLikeInitial)
      .linear_in("src, initial")
      .gives("output", COO_SUMMARY("sum"));
  table
      .op<segment_coo<Reduce::Mean>>(
          COO("segment_mean_coo") " -> Tensor",
          {{"src", "_gather(grad, index, index.last_dim, src.size(index.last_dim), True)"},
           {"initial", "segment_mean_coo(aten.zeros_like(src), index, grad)"}},
          kLikeInitial)
      .linear_in("src, initial")
      .gives("output", COO_SUMMARY("mean"));
  table
      .op<mean_or_initial>(
          COO("_segment_mean_coo") " -> Tensor",
          {{"src", "_gather(grad, index, index.last_dim, src.size(index.last_dim), True)"},
           {"initial", "_segment_mean_coo(aten.zeros_like(src), index, grad)"}},
          kLikeInitial)
      .linear_in("src, initial");
  table
      .op<segment_coo<Reduce::Min>>(COO("segment_min_coo") " -> (Tensor, Tensor)",
                                    {kCooWinner, kCooUnbeaten}, kLikeInitial)
      .TANGENTS_OF_WINNERS("index.last_dim")
      .gives("output, arg", COO_SUMMARY("minimum"));
  table
      .op<segment_coo<Reduce::Max>>(COO("segment_max_coo") " -> (Tensor, Tensor)",
                                    {kCooWinner, kCooUnbeaten}, kLikeInitial)
      .TANGENTS_OF_WINNERS("index.last_dim")
      .gives("output, arg", COO_SUMMARY("maximum"));

  SCATTER_ALIASES("scatter_sum", "Tensor(a!)");
  SCATTER_ALIASES("scatter_mean", "Tensor(a!)");
  SCATTER_ALIASES("scatter_mul", "Tensor(a!)");
  SCATTER_ALIASES("scatter_min", "(Tensor(a!), Tensor)");
  SCATTER_ALIASES("scatter_max", "(Tensor(a!), Tensor)");
  COO_ALIASES("segment_sum_coo", "Tensor(a!)");
  table.alias(COO_IN_TORCH_SCATTER("segment_mean_coo", "Tensor(a!)"),
              "segment_mean_coo(src, index, out, dim_size)");
  table.alias(COO_IN_PYG("segment_mean_coo", "Tensor(a!)"),
              "_segment_mean_coo(src, index, out, dim_size)");
  COO_ALIASES("segment_min_coo", "(Tensor(a!), Tensor)");
  COO_ALIASES("segment_max_coo", "(Tensor(a!), Tensor)");
}

}  // namespace

extern constexpr OpFile scatter_ops = op_file<add_ops>;

}  // namespace opwheel::ops
