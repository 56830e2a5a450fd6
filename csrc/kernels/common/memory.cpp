#include "kernels/common/memory.h"

#include <cstring>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

constexpr std::align_val_t kAlignment{64};

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  if (static_cast<uintptr_t>(bytes) < 2 * kHugePage) return;
  const auto start = reinterpret_cast<uintptr_t>(block);
  const uintptr_t first = (start + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t last = (start + bytes) / kHugePage * kHugePage;
  // Only advice, so a refusal changes nothing.
  madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

void fill_zero(void* block, int64_t bytes) {
  parallel_for(bytes, 0, [&](int64_t begin, int64_t end) {
    std::memset(static_cast<char*>(block) + begin, 0, end - begin);
  });
}

void FreeScratch::operator()(void* block) const { ::operator delete(block, kAlignment); }

void* allocate_scratch(std::initializer_list<int64_t> factors) {
  int64_t bytes = 1;
  for (const int64_t factor : factors) {
    if (factor < 0 || __builtin_mul_overflow(bytes, factor, &bytes)) throw std::bad_alloc();
  }
  void* block = ::operator new(bytes, kAlignment);
  prefer_huge_pages(block, bytes);
  return block;
}

}  // namespace opwheel::kernels
