#include "kernels/points/graclus.h"

#include "ops/csr.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

Tensor graclus(const Tensor& rowptr, const Tensor& col, const OptionalTensor& weight,
               const Tensor& seed) {
  const CheckedCsr graph = checked_graph(rowptr, col);
  if (weight) {
    check_real("weight", *weight);
    check_shape("weight", *weight, col.shape());
  }
  const bool is_integer = weight && is_integral(weight->dtype());
  const OptionalTensor weights = dense(weight, is_integer ? DType::Int64 : DType::Float64);
  const Tensor cluster = allocate({graph.rows()}, DType::Int64);
  const kernels::Graph view{graph.rowptr.data(),
                            graph.col.data(),
                            {data_or_null(weights), is_integer},
                            graph.rows(),
                            graph.entries()};
  OPWHEEL_KERNEL(graclus)(view, checked_seed(seed), data_of<int64_t>(cluster));
  return cluster;
}

constexpr void add_ops(TableLines& table) {
  table
      .op<graclus>(
          "opwheel::graclus(Tensor rowptr, Tensor col, Tensor? weight, Tensor seed) -> Tensor")
      .draws("seed")
      .gives("cluster", "Pairs each node of a CSR graph with a neighbour, in a random order.");

  table.aliases({"torch_cluster::graclus(Tensor rowptr, Tensor col, Tensor? weight) -> Tensor",
                 "pyg::graclus_cluster(Tensor rowptr, Tensor col, Tensor? weight=None) -> Tensor"},
                "graclus(rowptr, col, weight, new_seed)");
}

}  // namespace

extern constexpr OpFile graclus_ops = op_file<add_ops>;

}  // namespace opwheel::ops
