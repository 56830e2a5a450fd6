#include <cuda_runtime.h>

#include <map>
#include <string_view>

#include "kernels/cuda/entry.cuh"

namespace opwheel::kernels::cuda {
namespace {

// Never destroyed, since torch may call an op while the process exits.
std::map<std::string_view, AnyFunction>& entries() {
  static auto* const all = new std::map<std::string_view, AnyFunction>;
  return *all;
}

AnyFunction find_entry(const char* name) {
  const auto found = entries().find(name);
  return found == entries().end() ? nullptr : found->second;
}

}  // namespace

Call*& current_call() {
  thread_local Call* current = nullptr;
  return current;
}

bool add_entry(const char* name, AnyFunction function) {
  return entries().emplace(name, function).second;
}

}  // namespace opwheel::kernels::cuda

#ifdef _WIN32
#define OPWHEEL_EXPORTED __declspec(dllexport)
#else
#define OPWHEEL_EXPORTED __attribute__((visibility("default")))
#endif

extern "C" OPWHEEL_EXPORTED const opwheel::kernels::cuda::Companion* opwheel_cuda_kernels() {
  using namespace opwheel::kernels::cuda;
  static const Companion companion{OPWHEEL_VERSION, CUDART_VERSION, find_entry};
  return &companion;
}
