// overdrive.
#include "kernels/audio/overdrive.h"

#include <cmath>

#include "ops/checks.h"
#include "ops/out.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

using Job = kernels::Overdrive::Job;

// Fills in the waveform and the result. `other` has the waveform's shape.
Tensor run(kernels::Overdrive problem, const Tensor& waveform, const OptionalTensor& other) {
  problem.dtype = wide(waveform.dtype());
  const Tensor out = allocate(waveform.shape(), problem.dtype);
  if (waveform.numel() > 0) {
    const Tensor samples = dense(waveform, problem.dtype);
    const OptionalTensor others = dense(other, problem.dtype);
    problem.length = waveform.size(waveform.dim() - 1);
    problem.rows = waveform.numel() / problem.length;
    problem.waveform = samples.data();
    problem.other = data_or_null(others);
    problem.out = out.data();
    OPWHEEL_KERNEL(overdrive)(problem);
  }
  return dense(out, waveform.dtype());
}

kernels::Overdrive checked_problem(Job job, const Tensor& waveform, double gain, double colour) {
  check_floating("waveform", waveform);
  check_rank_at_least("waveform", waveform, 1);
  kernels::Overdrive problem{};
  problem.job = job;
  problem.gain = std::pow(10.0, gain / 20);
  problem.offset = colour / 200;
  if (!std::isfinite(problem.gain)) fail("gain is ", gain, " dB, which is no finite factor");
  if (!std::isfinite(colour)) fail("colour must be finite, but is ", colour);
  return problem;
}

Tensor overdrive(const Tensor& waveform, double gain, double colour) {
  return run(checked_problem(Job::Forward, waveform, gain, colour), waveform, {});
}

Tensor overdrive_backward(const Tensor& out_grad, const Tensor& waveform, double gain,
                          double colour) {
  const kernels::Overdrive problem = checked_problem(Job::Backward, waveform, gain, colour);
  return run(problem, waveform, checked_grad(out_grad, waveform.shape(), waveform.dtype()));
}

std::tuple<Tensor, Tensor, Tensor> overdrive_core_loop(const Tensor& waveform, const Tensor& temp,
                                                       const Tensor& last_in,
                                                       const Tensor& last_out,
                                                       const Tensor& output_waveform) {
  kernels::Overdrive problem = checked_problem(Job::Mix, waveform, 0, 0);
  check_rank("waveform", waveform, 2);
  const DType dtype = waveform.dtype();
  check_dtype("temp", temp, dtype);
  check_shape("temp", temp, waveform.shape());
  const auto check_receiver = [&](std::string_view name, const Tensor& tensor, const Shape& shape) {
    check_dtype(name, tensor, dtype);
    check_shape(name, tensor, shape);
    check_writable(tensor, name);
  };
  check_receiver("last_in", last_in, {waveform.size(0)});
  check_receiver("last_out", last_out, {waveform.size(0)});
  check_receiver("output_waveform", output_waveform, waveform.shape());

  const Tensor new_in = dense_copy(last_in, wide(dtype)),
               new_out = dense_copy(last_out, wide(dtype));
  problem.last_in = new_in.data();
  problem.last_out = new_out.data();
  const Tensor output = run(problem, waveform, temp);
  return {dense(new_in, dtype), dense(new_out, dtype), output};
}

// The loop is linear and the same at each sample, so its gradient is the loop backwards in time.
#define AT_REST "aten.zeros_like(aten.type_as(aten.count_nonzero(grad2, 1), grad2))"
#define MIXED(waveform, temp)                                          \
  "_overdrive_core_loop(" waveform ", " temp ", " AT_REST ", " AT_REST \
  ", aten.zeros_like(grad2))[2]"

constexpr void add_ops(TableLines& table) {
  table
      .op<overdrive>(
          "opwheel::overdrive(Tensor waveform, float gain=20.0, float colour=20.0) -> Tensor",
          {{"waveform", "_overdrive_backward(grad, waveform, gain, colour)"}})
      .gives("output", "SoX's overdrive along the last dimension, with a gain in dB.");
  table.op<overdrive_backward>(
      "opwheel::_overdrive_backward(Tensor out_grad, Tensor waveform, float gain=20.0, "
      "float colour=20.0) -> Tensor",
      {{"out_grad, waveform", "unsupported"}});
  table.op<overdrive_core_loop>(
      "opwheel::_overdrive_core_loop(Tensor waveform, Tensor temp, Tensor last_in, "
      "Tensor last_out, Tensor output_waveform) -> (Tensor, Tensor, Tensor)",
      {{"waveform", MIXED("grad2", "aten.zeros_like(grad2)")},
       {"temp", "aten.fliplr(" MIXED("aten.zeros_like(grad2)", "aten.fliplr(grad2)") ")"},
       {"last_in, last_out", "unsupported"},
       {"output_waveform", "None"}});

  // In torchaudio 2.7 it gives nothing, and those files pass over the results.
  table.alias(
      "torchaudio::_overdrive_core_loop(Tensor waveform, Tensor temp, Tensor(a!) last_in, "
      "Tensor(b!) last_out, Tensor(c!) output_waveform) -> (Tensor(a!), Tensor(b!), Tensor(c!))",
      "_overdrive_core_loop(waveform, temp, last_in, last_out, output_waveform)");
}

}  // namespace

extern constexpr OpFile overdrive_ops = op_file<add_ops>;

}  // namespace opwheel::ops
