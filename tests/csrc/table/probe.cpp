// Ops that use all that the table can state, for the tests of the table and of the hosts' methods.
#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

double factor_of(size_t part, const Shape& factors, std::string_view sign) {
  if (factors.empty()) fail("factors must not be empty");
  if (sign != "plus" && sign != "minus") fail("sign must be plus or minus, but is '", sign, "'");
  return factors[part % factors.size()] * (sign == "plus" ? 1.0 : -1.0);
}

std::vector<double> elements(const Tensor& tensor) {
  const Tensor wide = dense(tensor, DType::Float64);
  return {data_of<double>(wide), data_of<double>(wide) + wide.numel()};
}

Tensor filled(const Shape& shape, DType dtype, const std::vector<double>& values) {
  const Tensor wide = allocate(shape, DType::Float64);
  std::copy(values.begin(), values.end(), data_of<double>(wide));
  return dense(wide, dtype);
}

// The last tensor is floating too, but has no derivative.
std::tuple<Tensors, Tensor, OptionalTensor, Shape, std::string> scale(const Tensors& parts,
                                                                      const Shape& factors,
                                                                      std::string_view sign) {
  const DType dtype = parts.empty() ? DType::Float32 : parts.front().dtype();
  Tensors scaled;
  Shape sizes;
  double squares = 0;
  for (const Tensor& part : parts) {
    check_dtype("each of parts", part, dtype);
    std::vector<double> values = elements(part);
    for (double& value : values) {
      squares += value * value;
      value *= factor_of(scaled.size(), factors, sign);
    }
    scaled.push_back(filled(part.shape(), dtype, values));
    sizes.push_back(part.numel());
  }
  OptionalTensor first;
  if (!parts.empty()) first = filled(parts[0].shape(), dtype, elements(parts[0]));
  return {scaled, filled({}, dtype, {squares}), first, sizes, std::string(sign) + "!"};
}

Tensors scale_backward(const std::optional<Tensors>& scaled_grad,
                       const OptionalTensor& squares_grad, const Tensors& parts,
                       const Shape& factors, std::string_view sign) {
  Tensors grads;
  for (size_t i = 0; i < parts.size(); ++i) {
    std::vector<double> values = elements(parts[i]);
    const std::vector<double> own = scaled_grad ? elements(scaled_grad->at(i)) : values;
    const double by_squares = squares_grad ? 2 * elements(*squares_grad).at(0) : 0;
    const double by_scaled = scaled_grad ? factor_of(i, factors, sign) : 0;
    for (size_t k = 0; k < values.size(); ++k) {
      values[k] = by_squares * values[k] + by_scaled * own.at(k);
    }
    grads.push_back(filled(parts[i].shape(), parts[i].dtype(), values));
  }
  return grads;
}

std::tuple<Tensor, Tensor> twice(const Tensor& src) {
  const auto copy = [&] { return filled(src.shape(), src.dtype(), elements(src)); };
  return {copy(), copy()};
}

std::tuple<int64_t, std::optional<double>, bool, std::optional<std::string>, std::optional<Shape>>
echo(const Tensor& seed, std::optional<double> real, bool flag,
     std::optional<std::string_view> words, const std::optional<Shape>& ints) {
  return {seed.numel(), real, flag, std::optional<std::string>(words), ints};
}

int64_t draw(const Tensors&, int64_t modulus, const Tensor& noise) {
  return checked_seed(noise) % modulus;
}

#define ONE(name) \
  table.alias("pyg::probe_" name "(Tensor src) -> (Tensor, Tensor)", "probe_twice(src)");
#define TIMES_4(each, name) each(name "a") each(name "b") each(name "c") each(name "d")
#define FOUR(name) ONE(name "a") ONE(name "b") ONE(name "c") ONE(name "d")
#define SIXTEEN(name) FOUR(name "a") FOUR(name "b") FOUR(name "c") FOUR(name "d")
#define SIXTY_FOUR(name) SIXTEEN(name "a") SIXTEEN(name "b") SIXTEEN(name "c") SIXTEEN(name "d")

constexpr void add_ops(TableLines& table) {
  table
      .op<scale>(
          "opwheel::probe_scale(Tensor[] parts, int[] factors=[2, -1], str sign=\"plus\")"
          " -> (Tensor[], Tensor, Tensor?, int[], str)",
          {{"parts", "_probe_scale_backward(grad0, grad1, parts, factors, sign)"}},
          AutocastLike{"parts"})
      .gives("scaled, squares, first, sizes, sign", "Each part times a factor <\"as is\">.");
  table.op<scale_backward>(
      "opwheel::_probe_scale_backward(Tensor[]? scaled_grad, Tensor? squares_grad, Tensor[] parts, "
      "int[] factors, str sign) -> Tensor[]",
      {{"scaled_grad, squares_grad, parts", "unsupported"}});
  table
      .op<twice>("opwheel::probe_twice(Tensor src) -> (Tensor, Tensor)",
                 {{"src", "aten.add.Tensor(grad0, grad1) if grad0 else grad1"}})
      .gives("one, other", "Two copies.");
  table
      .op<echo>(
          "opwheel::probe_echo(Tensor seed, float? real=0.1, bool flag=True, str? words=None, "
          "int[]? ints=None) -> (int, float?, bool, str?, int[]?)")
      .gives("count, real, flag, words, ints", "Its arguments.");
  table.op<draw>("opwheel::probe_draw(Tensor[] parts, int modulus, Tensor noise) -> int")
      .draws("noise")
      .gives("number", "A random number.");

  table.alias("pyg::probe_draw(Tensor[] parts, int modulus) -> int",
              "probe_draw(parts, modulus, new_seed)");
  TIMES_4(SIXTY_FOUR, "")
}

}  // namespace

extern constexpr OpFile probe_ops = op_file<add_ops>;

}  // namespace opwheel::ops
