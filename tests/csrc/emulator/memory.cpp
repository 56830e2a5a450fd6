// The memory is mapped only while a kernel or a copy runs, so host code that reads a device
// pointer crashes, as it would beside a GPU. AddressSanitizer guards the ends of each block.
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "emulator.h"

// Null where AddressSanitizer is not loaded.
#pragma weak __asan_poison_memory_region
#pragma weak __asan_unpoison_memory_region

namespace emulator {
namespace {

// As torch's CUDA allocator.
constexpr size_t kAlignment = 512;
constexpr size_t kGuard = 2048, kPage = 4096;

std::recursive_mutex mutex;
auto& blocks = *new std::map<size_t, size_t>;  // from offset to size
int open_accesses = 0;
size_t opened_bytes = 0;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

size_t after(size_t offset, size_t bytes) { return round_up(offset + bytes, kAlignment) + kGuard; }

void open_used_memory() {
  const size_t end = blocks.empty() ? 0 : after(blocks.rbegin()->first, blocks.rbegin()->second);
  opened_bytes = std::max(opened_bytes, round_up(end, kPage));
  mprotect(memory_start(), opened_bytes, PROT_READ | PROT_WRITE);
}

void poison(size_t offset, size_t bytes) {
  if (__asan_poison_memory_region) __asan_poison_memory_region(memory_start() + offset, bytes);
}

}  // namespace

char* memory_start() {
  static char* const start = static_cast<char*>(
      mmap(nullptr, kMemoryBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  return start;
}

bool is_on_device(const void* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(memory_start()) <
         kMemoryBytes;
}

DeviceAccess::DeviceAccess() {
  mutex.lock();
  ++open_accesses;
  open_used_memory();
}

DeviceAccess::~DeviceAccess() {
  if (--open_accesses == 0) mprotect(memory_start(), std::exchange(opened_bytes, 0), PROT_NONE);
  mutex.unlock();
}

// The first gap that fits, so that freed memory is soon used again, as torch does.
void* allocate(size_t bytes) {
  const std::lock_guard lock(mutex);
  if (bytes == 0 || bytes > kMemoryBytes) return nullptr;
  size_t offset = kGuard;
  for (const auto& [start, size] : blocks) {
    if (after(offset, bytes) <= start) break;
    offset = after(start, size);
  }
  if (after(offset, bytes) > kMemoryBytes) return nullptr;
  blocks[offset] = bytes;

  char* const block = memory_start() + offset;
  const DeviceAccess access;
  if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(block, round_up(bytes, 8));
  constexpr uint64_t kNanInEveryDtype = 0x7ff77ff77ff77ff7;
  std::fill_n(reinterpret_cast<uint64_t*>(block), round_up(bytes, 8) / 8, kNanInEveryDtype);
  poison(offset - kGuard, kGuard);
  poison(offset + bytes, after(offset, bytes) - offset - bytes);
  return block;
}

void release(void* block) {
  if (!block) return;
  const std::lock_guard lock(mutex);
  const auto freed = blocks.extract(static_cast<char*>(block) - memory_start());
  poison(freed.key(), round_up(freed.mapped(), 8));
}

// Linux maps programs, heaps and stacks up here, and few numbers fall on a mapped page by chance.
void refuse_host_pointers(const void* argument, size_t bytes) {
  constexpr uintptr_t kLowest = 0x5500'0000'0000, kLimit = 0x8000'0000'0000;
  for (size_t at = 0; at + sizeof(uintptr_t) <= bytes; at += sizeof(uintptr_t)) {
    uintptr_t word;
    std::memcpy(&word, static_cast<const char*>(argument) + at, sizeof word);
    if (word < kLowest || word >= kLimit || is_on_device(reinterpret_cast<void*>(word))) continue;
    if (msync(reinterpret_cast<void*>(word / kPage * kPage), kPage, MS_ASYNC) == 0) {
      report("a kernel's argument of %zu bytes holds a host pointer at byte %zu", bytes, at);
    }
  }
}

}  // namespace emulator
