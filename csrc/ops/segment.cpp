// Reductions over runs of members: segment_*_csr.
#include "kernels/scatter/segment.h"

#include "ops/groups.h"
#include "ops/reduction.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

template <Reduce R>
auto segment_csr(const Tensor& src, const Tensor& given, const OptionalTensor& initial) {
  check_reducible<R>("src", src);
  const int64_t dim = last_dim_of("indptr", given, src);
  const Tensor indptr = src.size(dim) == 0 ? with_first_pointer(given) : given;
  const int64_t count = indptr.size(dim) - 1;
  const Shape members = src.shape();
  const CompactIndex compact = compact_indptr(indptr, members);
  const auto segments =
      of_parts(checked_segments(compact, members, dim, count, "the size of src is"), src.dtype());
  if (initial) check_initial(*initial, src, dim, count);
  return run_reduction<R>(
      src, initial, with_size(members, dim, count), kernel_dtype(src.dtype()),
      [&](const auto& reduction) { OPWHEEL_KERNEL(segment)(reduction, segments); });
}

constexpr GradientText kCsrWinner = {"src", TO_WINNERS("indptr.last_dim")};
constexpr GradientText kCsrUnbeaten = {"initial", WHERE_UNBEATEN("grad", "indptr.last_dim")};

#define CSR(op) "opwheel::" op "(Tensor src, Tensor indptr, Tensor? initial=None)"

// torch_scatter overwrites `out`. In pyg-lib it takes part, but for a mean.
#define CSR_ALIASES(op, results, pygs_initial)                                                 \
  table.alias("torch_scatter::" op "(Tensor src, Tensor indptr, Tensor(a!)? out) -> " results, \
              op "(src, indptr, None)");                                                       \
  table.alias("pyg::" op "(Tensor src, Tensor indptr, Tensor(a!)? out=None) -> " results,      \
              op "(src, indptr, " pygs_initial ")")

#define CSR_SUMMARY(noun)                                                        \
  "The " noun                                                                    \
  " of the elements of src from indptr[i] up to indptr[i + 1], and of initial, " \
  "for each i."

constexpr void add_ops(TableLines& table) {
  table
      .op<segment_csr<Reduce::Sum>>(
          CSR("segment_sum_csr") " -> Tensor",
          {{"src", "_gather_csr(grad, indptr, src.size(indptr.last_dim), False)"},
           {"initial", "grad"}},
          AutocastLike{"initial"})
      .linear_in("src, initial")
      .gives("output", CSR_SUMMARY("sum"));
  table
      .op<segment_csr<Reduce::Mean>>(
          CSR("segment_mean_csr") " -> Tensor",
          {{"src", "_gather_csr(grad, indptr, src.size(indptr.last_dim), True)"},
           {"initial", "segment_mean_csr(aten.zeros_like(src), indptr, grad)"}},
          AutocastLike{"initial"})
      .linear_in("src, initial")
      .gives("output", CSR_SUMMARY("mean"));
  table
      .op<segment_csr<Reduce::Min>>(CSR("segment_min_csr") " -> (Tensor, Tensor)",
                                    {kCsrWinner, kCsrUnbeaten}, AutocastLike{"initial"})
      .TANGENTS_OF_WINNERS("indptr.last_dim")
      .gives("output, arg", CSR_SUMMARY("minimum"));
  table
      .op<segment_csr<Reduce::Max>>(CSR("segment_max_csr") " -> (Tensor, Tensor)",
                                    {kCsrWinner, kCsrUnbeaten}, AutocastLike{"initial"})
      .TANGENTS_OF_WINNERS("indptr.last_dim")
      .gives("output, arg", CSR_SUMMARY("maximum"));

  CSR_ALIASES("segment_sum_csr", "Tensor(a!)", "out");
  CSR_ALIASES("segment_mean_csr", "Tensor(a!)", "None");
  CSR_ALIASES("segment_min_csr", "(Tensor(a!), Tensor)", "out");
  CSR_ALIASES("segment_max_csr", "(Tensor(a!), Tensor)", "out");
}

}  // namespace

extern constexpr OpFile segment_ops = op_file<add_ops>;

}  // namespace opwheel::ops
