// The stable ABI has no getter for the flag, so both bindings look torch's own up.
#include "binding/device.h"
#include "binding/symbols.h"

namespace opwheel::binding {

bool wants_determinism() {
  static const auto context = reinterpret_cast<void* (*)()>(find_loaded(
      "torch_cpu",
      OPWHEEL_MANGLED("_ZN2at13globalContextEv", "?globalContext@at@@YAAEAVContext@1@XZ")));
  static const auto is_set = reinterpret_cast<bool (*)(const void*)>(
      find_loaded("torch_cpu", OPWHEEL_MANGLED("_ZNK2at7Context23deterministicAlgorithmsEv",
                                               "?deterministicAlgorithms@Context@at@@QEBA_NXZ")));
  return !context || !is_set || is_set(context());
}

}  // namespace opwheel::binding
