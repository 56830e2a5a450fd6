// Looks functions up at run time, so that the library need not link what holds them.
#pragma once

namespace opwheel::binding {

// `stem` is as in "torch_cpu". Gives null if that library is not loaded, or lacks the symbol.
void* find_loaded(const char* stem, const char* symbol);

// The same, in whichever loaded library exports the symbol.
void* find_anywhere(const char* symbol);

// Loads one of our files from this library's own folder, for good. Throws, saying why, if it
// cannot.
void* find_beside(const char* stem, const char* symbol);

}  // namespace opwheel::binding

// The name of a C++ function, which depends on the compiler's ABI.
#ifdef _WIN32
#define OPWHEEL_MANGLED(itanium, msvc) msvc
#else
#define OPWHEEL_MANGLED(itanium, msvc) itanium
#endif
