// `out=`. python/opwheel/_torch/out.py is the twin of this for opwheel.ops and the stable binding.
#pragma once

#include "binding/operator.h"

namespace opwheel::ops {

void check_writable(const Tensor& out, std::string_view name = "out");
void check_can_receive(const Tensor& out, const Tensor& result);
// After those two checks.
void store(const Tensor& result, const Tensor& out);

// Where `op` would change only a small part of `out`, writes just that part. False if it has done
// nothing: the op must then run in full, and will say if an argument is bad.
bool try_to_update(const Operator& op, const Values& arguments, const Tensor& out);

}  // namespace opwheel::ops
