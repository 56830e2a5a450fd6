// Note [The companion]
// An op library holds no CUDA code. A flavor's kernels and its static CUDA runtime lie in one
// companion file, which every pin shares and opens at its first CUDA call. This header is all that
// the two files know of each other, besides the kernels' parameter structs.
//
// A kernel is found by name, and takes a Call before its own arguments. The two files may come
// from different compilers, so no exception and no container crosses between them.
#pragma once

#include <cstdint>

namespace opwheel::kernels::cuda {

// Where and how the kernels of one op run.
struct Call {
  int device;
  void* stream;
  bool deterministic;
  bool records_graph;
  bool defers_checks;  // see Note [Checks on CUDA]
  // Gives null if there is no room. `release` takes what `owner` received.
  void* (*allocate)(int64_t bytes, void** owner);
  void (*release)(void* owner);
  char error[256];  // empty until a kernel fails
};

using AnyFunction = void (*)();

struct Companion {
  // First in every release, since nothing else can be trusted until it matches.
  const char* version;
  int cuda_version;
  // Gives null for an unknown name.
  AnyFunction (*find)(const char* name);
};

// Makes the call's device current, and tells whether its stream is recording a CUDA graph.
bool begin_call();

// Waits for the stream.
void copy_to_host(const void* from, int64_t bytes, void* to);

}  // namespace opwheel::kernels::cuda
