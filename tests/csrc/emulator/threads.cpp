// Runs a grid on one host thread. Blocks run one at a time, and the threads of a block are fibers
// that run until they must wait for others. Both come in shuffled order, and whoever was released
// last runs first, so that warps get as far ahead of each other as the barriers allow.
#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "emulator.h"

// Saves this stack's pointer in *from, and goes on where `to` was saved. swapcontext would make a
// system call each time.
extern "C" void emulator_switch(void** from, void* to);
asm(R"(
  .text
emulator_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
)");

namespace emulator {

Coordinate threadIdx, blockIdx, blockDim, gridDim;
Times times;

namespace {

constexpr unsigned kWarp = 32, kMostThreads = 1024;
// Not a power of two, so that the stacks' tops do not share a cache set.
constexpr size_t kStackBytes = 128 * 1024 + 448;

// Threads that wait for the rest of their warp or block.
struct Barrier {
  unsigned waiting, votes;
  int line;
};

struct Warp {
  Barrier barrier;
  // A lane may reach the next meeting before another has read the values of this one.
  unsigned turn;
  uint64_t values[2][kWarp];
};

void (*thread_function)(void*);
void* thread_context;
void* host_stack;
void* paused[kMostThreads];  // null before a thread starts
unsigned ready[kMostThreads], ready_count, finished_count;
Barrier block_barrier;
unsigned block_votes;
Warp warps[kMostThreads / kWarp];
std::vector<void*> idle_fibers;
std::minstd_rand generator;

void shuffle(unsigned* items, unsigned count) {
  for (unsigned i = count; i > 1; --i) {
    std::swap(items[i - 1], items[uint64_t{generator() - 1} * i >> 31]);
  }
}

void release(unsigned first, unsigned count) {
  std::iota(ready + ready_count, ready + ready_count + count, first);
  shuffle(ready + ready_count, count);
  ready_count += count;
}

// Warp by warp, or all mixed.
void release_block() {
  if (generator() % 4 == 0) return release(0, blockDim.x);
  unsigned order[kMostThreads / kWarp];
  const unsigned count = (blockDim.x + kWarp - 1) / kWarp;
  std::iota(order, order + count, 0);
  shuffle(order, count);
  for (unsigned i = 0; i < count; ++i) {
    release(order[i] * kWarp, std::min(kWarp, blockDim.x - order[i] * kWarp));
  }
}

[[noreturn]] void run_threads();

void* idle_fiber() {
  if (!idle_fibers.empty()) {
    void* const fiber = idle_fibers.back();
    idle_fibers.pop_back();
    return fiber;
  }
  static char* top =
      static_cast<char*>(mmap(nullptr, (kMostThreads + 1) * kStackBytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  void** const frame = reinterpret_cast<void**>(top += kStackBytes);
  // Six registers, where to go, and a null return address.
  frame[-2] = reinterpret_cast<void*>(run_threads);
  return frame - 8;
}

[[noreturn]] void report_deadlock() {
  int line = block_barrier.waiting ? block_barrier.line : 0;
  for (const Warp& warp : warps) line = warp.barrier.waiting ? warp.barrier.line : line;
  report("in block %u, some threads never reach the barrier or shuffle at line %d", blockIdx.x,
         line);
}

// Returns when this thread is ready again and its turn has come.
void pause() {
  const unsigned self = threadIdx.x;
  if (ready_count == 0) report_deadlock();
  const unsigned next = ready[ready_count - 1];
  if (next == self) {
    --ready_count;
    return;
  }
  emulator_switch(&paused[self], paused[next] ? paused[next] : idle_fiber());
  --ready_count;
  threadIdx.x = self;
}

// A fiber runs one thread after another, until it comes to one that has a fiber already.
void run_threads() {
  for (;;) {
    while (ready_count > 0 && !paused[ready[ready_count - 1]]) {
      threadIdx.x = ready[--ready_count];
      thread_function(thread_context);
      if (times.after_thread) times.after_thread();
      ++finished_count;
    }
    if (ready_count == 0 && finished_count < blockDim.x) report_deadlock();
    emulator_switch(&idle_fibers.emplace_back(),
                    ready_count > 0 ? paused[ready[ready_count - 1]] : host_stack);
  }
}

// Whether this thread is the last of `count` to come.
bool arrive(Barrier& barrier, int line, unsigned count) {
  if (barrier.waiting == 0) barrier = {0, 0, line};
  if (barrier.line != line)
    report("threads wait for each other at lines %d and %d", barrier.line, line);
  barrier.waiting = (barrier.waiting + 1) % count;
  return barrier.waiting == 0;
}

}  // namespace

int meet_block(int line, bool vote) {
  const bool is_last = arrive(block_barrier, line, blockDim.x);
  block_barrier.votes += vote;
  if (is_last) {
    block_votes = block_barrier.votes;
    times.block_barrier = ++times.now;
    release_block();
  }
  pause();
  return block_votes;
}

const uint64_t* meet_warp(unsigned mask, int line, Meeting meeting, uint64_t value) {
  if (mask != ~0u) report("the mask at line %d leaves lanes out, which is not emulated", line);
  const unsigned number = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  Warp& warp = warps[number];
  uint64_t* const values = warp.values[warp.turn];
  const bool is_last = arrive(warp.barrier, line, kWarp);
  values[lane] = value;
  warp.barrier.votes |= (value & 1) << lane;
  if (is_last) {
    if (meeting == Meeting::Vote) values[0] = warp.barrier.votes;
    if (meeting == Meeting::Barrier) times.warp_barrier[number] = ++times.now;
    warp.turn ^= 1;
    release(number * kWarp, kWarp);
  }
  pause();
  return values;
}

void run_grid(unsigned blocks, unsigned threads, void (*thread)(void*), void* context) {
  thread_function = thread;
  thread_context = context;
  gridDim.x = blocks;
  blockDim.x = threads;
  std::vector<unsigned> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  shuffle(order.data(), blocks);
  times.grid_start = ++times.now;
  times.in_kernel = true;
  for (const unsigned block : order) {
    blockIdx.x = block;
    times.block_start = ++times.now;
    finished_count = 0;
    std::fill_n(paused, threads, nullptr);
    release_block();
    emulator_switch(&host_stack, idle_fiber());
  }
  times.in_kernel = false;
}

}  // namespace emulator
