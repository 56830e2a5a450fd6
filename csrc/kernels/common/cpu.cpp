#include "kernels/common/cpu.h"

#include <atomic>
#include <cstring>
#include <stdexcept>
#include <string>

#include "kernels/common/environment.h"

#ifdef OPWHEEL_X86
#include <cpuid.h>
#endif

namespace opwheel::kernels {
namespace {

constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
constexpr int kNotChosen = -1;

std::atomic<int> chosen{kNotChosen};

// The features asked for here are the ones that CMakeLists.txt compiles with.
Isa best_isa() {
#ifdef OPWHEEL_X86
  const auto has_all = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  if (!has_all(ecx, bit_OSXSAVE | bit_AVX | bit_F16C | bit_FMA)) return Isa::baseline;

  // The system must also save the wide registers when it switches threads.
  constexpr unsigned kYmmState = 0x06, kZmmState = 0xe6;
  unsigned saved_state = 0;
  // volatile, or the compiler may move it above the test of OSXSAVE, without which it traps.
  __asm__ volatile("xgetbv" : "=a"(saved_state), "=d"(edx) : "c"(0));
  if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return Isa::baseline;
  if (!has_all(saved_state, kYmmState) || !has_all(ebx, bit_AVX2)) return Isa::baseline;
#ifdef OPWHEEL_AVX512_BY_HALVES  // for tests/csrc/sanitizers
  return Isa::avx512;
#endif
  const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
  return has_all(saved_state, kZmmState) && has_all(ebx, avx512) ? Isa::avx512 : Isa::avx2;
#else
  return Isa::baseline;
#endif
}

int usable_isa(const char* source, const char* name) {
  std::string usable;
  for (int isa = 0; isa <= static_cast<int>(best_isa()); ++isa) {
    if (std::strcmp(name, kNames[isa]) == 0) return isa;
    usable += std::string(isa ? ", " : "") + kNames[isa];
  }
  throw std::runtime_error(std::string(source) + " is '" + name + "', but this CPU can run only " +
                           usable);
}

}  // namespace

Isa current_isa() {
  int isa = chosen.load(std::memory_order_relaxed);
  if (isa == kNotChosen) {
    const char* forced = environment_variable("OPWHEEL_CPU");
    isa = forced && *forced ? usable_isa("OPWHEEL_CPU", forced) : static_cast<int>(best_isa());
    chosen.store(isa, std::memory_order_relaxed);
  }
  return static_cast<Isa>(isa);
}

void select_isa(const char* name) { chosen.store(usable_isa("the instruction set", name)); }

const char* name_of(Isa isa) { return kNames[static_cast<int>(isa)]; }

}  // namespace opwheel::kernels
