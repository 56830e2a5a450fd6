// Between the C API's tensors and ours.
#pragma once

#include "binding/tensor.h"
#include "capi/opwheel.h"

namespace opwheel::capi {

// A second reference to the host's tensor, which stays the host's.
inline Tensor borrow(const opwheel_tensor* handle) {
  struct Unowned {
    Tensor tensor;
    ~Unowned() { tensor.release(); }
  };
  Unowned unowned{Tensor(const_cast<opwheel_tensor*>(handle))};
  return unowned.tensor;
}

inline opwheel_tensor* hand_over(Tensor tensor) {
  return static_cast<opwheel_tensor*>(tensor.release());
}

}  // namespace opwheel::capi
