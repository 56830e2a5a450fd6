// Reductions over runs of members: segment_*_csr.
#include "kernels/scatter/segment.h"

#include "ops/groups.h"
#include "ops/reduction.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

template <Reduce R>
auto segment_csr(const Tensor& src, const Tensor& given) {
  check_reducible<R>("src", src);
  const int64_t dim = last_dim_of("indptr", given, src);
  const Tensor indptr = src.size(dim) == 0 ? with_first_pointer(given) : given;
  const int64_t count = indptr.size(dim) - 1;
  const Shape members = src.shape();
  const CompactIndex compact = compact_indptr(indptr, members);
  const auto segments =
      of_parts(checked_segments(compact, members, dim, count, "the size of src is"), src.dtype());
  return run_reduction<R>(
      src, std::nullopt, with_size(members, dim, count), kernel_dtype(src.dtype()),
      [&](const auto& reduction) { OPWHEEL_KERNEL(segment)(reduction, segments); });
}

constexpr GradientText kWinner = {
    "src", "_write_winners(grad, result1, indptr.last_dim, src.size(indptr.last_dim))"};

constexpr const char* kWinnersTangent = "_read_winners(src.tangent, result1, indptr.last_dim)";

#define CSR_ALIASES(op, results)                                                                  \
  table.aliases({"torch_scatter::" op "(Tensor src, Tensor indptr, Tensor(a!)? out) -> " results, \
                 "pyg::" op "(Tensor src, Tensor indptr, Tensor(a!)? out=None) -> " results},     \
                op "(src, indptr)")

#define CSR_SUMMARY(noun) \
  "The " noun " of the elements of src from indptr[i] up to indptr[i + 1], for each i."

constexpr void add_ops(TableLines& table) {
  table
      .op<segment_csr<Reduce::Sum>>(
          "opwheel::segment_sum_csr(Tensor src, Tensor indptr) -> Tensor",
          {{"src", "_gather_csr(grad, indptr, src.size(indptr.last_dim), False)"}})
      .linear_in("src")
      .gives("output", CSR_SUMMARY("sum"));
  table
      .op<segment_csr<Reduce::Mean>>(
          "opwheel::segment_mean_csr(Tensor src, Tensor indptr) -> Tensor",
          {{"src", "_gather_csr(grad, indptr, src.size(indptr.last_dim), True)"}})
      .linear_in("src")
      .gives("output", CSR_SUMMARY("mean"));
  table
      .op<segment_csr<Reduce::Min>>(
          "opwheel::segment_min_csr(Tensor src, Tensor indptr) -> (Tensor, Tensor)", {kWinner})
      .tangent("src", kWinnersTangent)
      .gives("output, arg", CSR_SUMMARY("minimum"));
  table
      .op<segment_csr<Reduce::Max>>(
          "opwheel::segment_max_csr(Tensor src, Tensor indptr) -> (Tensor, Tensor)", {kWinner})
      .tangent("src", kWinnersTangent)
      .gives("output, arg", CSR_SUMMARY("maximum"));

  CSR_ALIASES("segment_sum_csr", "Tensor(a!)");
  CSR_ALIASES("segment_mean_csr", "Tensor(a!)");
  CSR_ALIASES("segment_min_csr", "(Tensor(a!), Tensor)");
  CSR_ALIASES("segment_max_csr", "(Tensor(a!), Tensor)");
}

}  // namespace

extern constexpr OpFile segment_ops = op_file<add_ops>;

}  // namespace opwheel::ops
