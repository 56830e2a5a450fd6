// The run-time choice of instruction set.
//
// Note [Instruction sets]
// Every *_simd.cpp file is compiled once per instruction set, with that set's flags. The linker
// keeps just one copy of an inline function or template instance, so one that such a file shares
// with ordinary code could reach a baseline caller as AVX-512 code. A *_simd.cpp file therefore
//   - defines its entry points as specialisations for kIsa, and all else in an unnamed namespace;
//   - leaves allocation, containers and threads to its ordinary twin.
// tools/check_simd_symbols.py checks the object files for this.
#pragma once

namespace opwheel::kernels {

enum class Isa { baseline, avx2, avx512 };

// The best set that this CPU has, unless OPWHEEL_CPU or select_isa() names another. Throws if
// OPWHEEL_CPU names one that cannot be used.
Isa current_isa();
void select_isa(const char* name);
const char* name_of(Isa isa);

template <class Function>
Function for_current_isa(Function baseline, Function avx2 = nullptr, Function avx512 = nullptr) {
  const Isa isa = current_isa();
  return isa == Isa::avx512 ? avx512 : isa == Isa::avx2 ? avx2 : baseline;
}

}  // namespace opwheel::kernels

// The version of `template <Isa> function` to call now.
#ifdef OPWHEEL_X86
#define OPWHEEL_FOR_CPU(function) \
  for_current_isa(&function<Isa::baseline>, &function<Isa::avx2>, &function<Isa::avx512>)
#else
#define OPWHEEL_FOR_CPU(function) for_current_isa(&function<Isa::baseline>)
#endif
