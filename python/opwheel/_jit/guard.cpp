// Linked into every user's library, whose static initialisers it runs.
//
// Note [The guard]
// Under another torch minor, an initialiser can corrupt memory; and one that throws, as
// TORCH_LIBRARY does at any mistake, aborts the process. The system's loader can neither skip one
// nor catch. So after the link, guard.py gives the loader `start` and `stop` alone, and writes down
// here where the library's real lists are. Under the other C++ ABI, GetBuildOptions has another
// name, and the loader itself refuses the file.
#include <cstdint>
#include <cstdio>
#include <exception>
#include <map>
#include <string>

// Exported by every libtorch, but its header is not in every wheel.
namespace caffe2 {
const std::map<std::string, std::string>& GetBuildOptions();
}

extern "C" void __cxa_finalize(void* library);

namespace {

using Initialiser = void (*)(int, char**, char**);
using Finaliser = void (*)();

void start(int count, char** arguments, char** environment);
void stop();

}  // namespace

#pragma GCC visibility push(hidden)
extern "C" {
extern void* __dso_handle;

// guard.py knows this layout.
struct OpwheelGuard {
  Initialiser start;
  Finaliser stop;
  const char* failure;
  intptr_t initialisers[2], finalisers[2];  // an offset from the guard, and a size in bytes
  char mark[32];
};
volatile OpwheelGuard opwheel_guard = {start,  stop,   nullptr,
                                       {0, 0}, {0, 0}, "opwheel guards this library"};
}
#pragma GCC visibility pop

namespace {

template <class Function>
const Function* first_of(const volatile intptr_t* list) {
  return reinterpret_cast<const Function*>(reinterpret_cast<intptr_t>(&opwheel_guard) + list[0]);
}

size_t length_of(const volatile intptr_t* list) { return list[1] / sizeof(void*); }

// A host that only loads the file asks for no status, so this is also printed.
void fail(const std::string& message) {
  static char kept[4096];
  std::snprintf(kept, sizeof kept, "%s",
                message.substr(0, message.find("\nException raised from")).c_str());
  opwheel_guard.failure = kept;
  std::fprintf(stderr, "opwheel: " OPWHEEL_NAME " has registered nothing: %s\n", kept);
}

bool torch_fits() {
  const auto& options = caffe2::GetBuildOptions();
  const auto found = options.find("TORCH_VERSION");
  const std::string loaded = found == options.end() ? "of an unknown version" : found->second;
  if (loaded.rfind(OPWHEEL_TORCH ".", 0) == 0) return true;
  fail("it is for torch " OPWHEEL_TORCH ", but the loaded libtorch is " + loaded +
       "; `opwheel build SOURCES --libtorch DIR` makes one that fits");
  return false;
}

void start(int count, char** arguments, char** environment) {
  if (!torch_fits()) return;
  try {
    for (size_t i = 0; i < length_of(opwheel_guard.initialisers); ++i) {
      first_of<Initialiser>(opwheel_guard.initialisers)[i](count, arguments, environment);
    }
    return;
  } catch (const std::exception& error) {
    fail(error.what());
  } catch (...) {
    fail("a static initialiser threw");
  }
  // Destroys the static objects made so far, which takes their ops out of torch again.
  __cxa_finalize(&__dso_handle);
}

void stop() {
  if (opwheel_guard.failure) return;
  for (size_t i = length_of(opwheel_guard.finalisers); i-- > 0;) {
    first_of<Finaliser>(opwheel_guard.finalisers)[i]();
  }
}

}  // namespace
