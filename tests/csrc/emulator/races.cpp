// Finds data races between a kernel's threads, and reads of shared memory that nobody wrote.
//
// Fibers switch only at barriers, so a lost update would never show in a result. Instead the
// kernels are compiled with -fsanitize=thread, and these functions take the place of its runtime.
// Each byte remembers its last reader and writer. Two accesses are in order only if a launch or a
// barrier that both threads met lies between them. Threads may write the same value at once.
#include <sys/mman.h>

#include <cstring>

#include "emulator.h"

// The static variables of this file's library, among which shared memory lies.
extern "C" [[gnu::visibility("hidden")]] char __bss_start[], _end[];

namespace emulator {
namespace {

struct Access {
  uint32_t time, thread;
};

struct History {
  Access read, write;
};

History* reserve(size_t bytes) {
  return static_cast<History*>(mmap(nullptr, bytes * sizeof(History), PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

char* const kGlobal = memory_start();
History* const kOfGlobal = reserve(kMemoryBytes);
History* const kOfShared = reserve(_end - __bss_start);

// A write that met another thread's. The hook runs before it, so it is judged at the next one.
struct {
  const char* address;
  size_t bytes;
  char before[16];
  unsigned thread;
} rewrite;

bool is_before(Access earlier, bool is_shared) {
  if (earlier.time < times.block_start) return is_shared || earlier.time < times.grid_start;
  const unsigned warp = threadIdx.x / 32;
  return earlier.thread == threadIdx.x || earlier.time < times.block_barrier ||
         (earlier.thread / 32 == warp && earlier.time < times.warp_barrier[warp]);
}

[[noreturn]] void report_race(const char* what, unsigned thread, bool is_shared) {
  report("race in %s memory: thread %u of block %u %s, with no barrier between",
         is_shared ? "shared" : "global", thread, blockIdx.x, what);
}

void judge_rewrite() {
  if (rewrite.bytes && std::memcmp(rewrite.address, rewrite.before, rewrite.bytes) != 0) {
    report_race("changes what another wrote", rewrite.thread, !is_on_device(rewrite.address));
  }
  rewrite.bytes = 0;
}

// Copies of whole structs come as ranges, padding and all, so those may read unwritten bytes.
void note(const void* erased, size_t bytes, bool is_write, bool is_range = false) {
  if (!times.in_kernel) return;
  judge_rewrite();
  const char* const address = static_cast<const char*>(erased);
  const bool is_shared = address >= __bss_start && address < _end;
  if (!is_shared && static_cast<size_t>(address - kGlobal) >= kMemoryBytes) return;
  History* const first =
      is_shared ? kOfShared + (address - __bss_start) : kOfGlobal + (address - kGlobal);
  const Access now{times.now, threadIdx.x};

  for (History* byte = first; byte < first + bytes; byte += is_range || bytes < 4 ? 1 : 4) {
    const bool follows_write = is_before(byte->write, is_shared);
    if (is_write) {
      if (!is_before(byte->read, is_shared))
        report_race("writes what another read", now.thread, is_shared);
      if (!follows_write && bytes <= sizeof rewrite.before) {
        rewrite = {address, bytes, {}, now.thread};
        std::memcpy(rewrite.before, address, bytes);
        times.after_thread = judge_rewrite;
      }
      byte->write = now;
    } else {
      if (!follows_write) report_race("reads what another wrote", now.thread, is_shared);
      if (is_shared && !is_range && byte->write.time < times.block_start) {
        report("thread %u of block %u reads shared memory that nobody wrote", now.thread,
               blockIdx.x);
      }
      // A reader that could still race is worth more than a later one.
      if (is_before(byte->read, is_shared)) byte->read = now;
    }
  }
}

}  // namespace
}  // namespace emulator

#define HOOKS(bytes)                                                                \
  void __tsan_read##bytes(void* address) { emulator::note(address, bytes, false); } \
  void __tsan_write##bytes(void* address) { emulator::note(address, bytes, true); }

extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16) void __tsan_read_range(void* address, size_t bytes) {
  emulator::note(address, bytes, false, true);
}
void __tsan_write_range(void* address, size_t bytes) { emulator::note(address, bytes, true, true); }
void __tsan_init() {}
void __tsan_vptr_update(void*, void*) {}
// The guard of a static variable in host code.
char __tsan_atomic8_load(const char* address, int) {
  return __atomic_load_n(address, __ATOMIC_ACQUIRE);
}
}
