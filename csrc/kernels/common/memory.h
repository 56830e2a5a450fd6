// Scratch memory, and fast first use of large blocks.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>

namespace opwheel::kernels {

// Asks for huge pages under a fresh block. Faulting one in page by page can cost more than the
// kernel that fills it.
void prefer_huge_pages(void* block, int64_t bytes);

// Zeroes a block on all threads.
void fill_zero(void* block, int64_t bytes);

struct FreeScratch {
  void operator()(void* block) const;
};
void* allocate_scratch(std::initializer_list<int64_t> factors);

// Uninitialised, and aligned to a cache line.
template <class T>
using Scratch = std::unique_ptr<T[], FreeScratch>;

// As many elements as the product of `counts`. Throws std::bad_alloc if that overflows.
template <class T, class... Counts>
Scratch<T> scratch(Counts... counts) {
  return Scratch<T>(static_cast<T*>(allocate_scratch({int64_t{sizeof(T)}, counts...})));
}

}  // namespace opwheel::kernels
