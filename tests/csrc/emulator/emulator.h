// What the emulator's parts, the kernels and the torch device share.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

constexpr int kDevices = 2;

// Prints, and aborts the process.
[[noreturn, gnu::format(printf, 1, 2)]] void report(const char* format, ...);

// memory.cpp: the device's memory, which the host cannot touch.

constexpr size_t kMemoryBytes = size_t{4} << 30;

// Full of NaN and huge integers. Gives null if there is no room.
void* allocate(size_t bytes);
void release(void* block);
char* memory_start();
bool is_on_device(const void* address);
void refuse_host_pointers(const void* argument, size_t bytes);

// While it lives, this thread has the device to itself and may touch its memory.
struct DeviceAccess {
  DeviceAccess();
  ~DeviceAccess();
};

// runtime.cpp: streams, errors and launches.

void* stream_of(int device);
// Gives the text of an error if the stream is recording a graph, or an assertion has failed.
const char* wait_for_stream();
// As on a GPU, later launches succeed and do nothing, and the host learns of it when it waits.
void fail_assertion(const char* condition);
void launch(unsigned blocks, unsigned threads, void* stream, void (*thread)(void*), void* context);

// threads.cpp: the threads of a grid.

struct Coordinate {
  unsigned x;
};
extern Coordinate threadIdx, blockIdx, blockDim, gridDim;

void run_grid(unsigned blocks, unsigned threads, void (*thread)(void*), void* context);

// Gives how many threads voted.
int meet_block(int line, bool vote);

// After a shuffle gives each lane's value, and after a vote their mask.
enum class Meeting { Barrier, Shuffle, Vote };
const uint64_t* meet_warp(unsigned mask, int line, Meeting meeting, uint64_t value);

// For the race detector. The clock ticks at each of these events.
struct Times {
  bool in_kernel;
  uint32_t now, grid_start, block_start, block_barrier, warp_barrier[32];
  void (*after_thread)();
};
extern Times times;

}  // namespace emulator
