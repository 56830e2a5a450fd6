#include "binding/symbols.h"

#include <stdexcept>
#include <string>

#ifdef _WIN32
#include <windows.h>
// Only after windows.h.
#include <psapi.h>

#include <vector>
#else
#include <dlfcn.h>

#include <cstdlib>
#include <memory>
#endif

namespace opwheel::binding {
namespace {

[[noreturn]] void throw_unloadable(const std::string& file, const std::string& reason) {
  throw std::runtime_error("cannot load " + file +
                           ", which must lie beside the library: " + reason);
}

#ifdef _WIN32

// torch keeps pointers to our kernels, so the code must stay after FreeLibrary.
const HMODULE kPinnedSelf = [] {
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(&kPinnedSelf), &self);
  return self;
}();

std::wstring own_folder() {
  std::wstring path(32768, L'\0');
  path.resize(GetModuleFileNameW(kPinnedSelf, path.data(), static_cast<DWORD>(path.size())));
  return path.substr(0, path.find_last_of(L"\\/") + 1);
}

#else

#ifdef __APPLE__
constexpr char kSuffix[] = ".dylib";
#else
constexpr char kSuffix[] = ".so";
#endif

// Links are followed, since a host may link to the library alone.
std::string own_folder() {
  Dl_info self{};
  if (!dladdr(reinterpret_cast<void*>(&own_folder), &self)) return "./";
  const std::unique_ptr<char, void (*)(void*)> real(realpath(self.dli_fname, nullptr), std::free);
  const std::string path = real ? real.get() : self.dli_fname;
  return path.substr(0, path.rfind('/') + 1);
}

// At load, since the path may be relative and the process may change its folder. Never destroyed.
const std::string* const kOwnFolder = new std::string(own_folder());

#endif

}  // namespace

#ifdef _WIN32

void* find_loaded(const char* stem, const char* symbol) {
  const HMODULE library = GetModuleHandleA((std::string(stem) + ".dll").c_str());
  return library ? reinterpret_cast<void*>(GetProcAddress(library, symbol)) : nullptr;
}

void* find_anywhere(const char* symbol) {
  std::vector<HMODULE> libraries;
  for (DWORD room = 0, needed = 1; room < needed; libraries.resize(needed / sizeof(HMODULE))) {
    room = static_cast<DWORD>(libraries.size() * sizeof(HMODULE));
    if (!K32EnumProcessModules(GetCurrentProcess(), libraries.data(), room, &needed))
      return nullptr;
  }
  for (const HMODULE library : libraries) {
    if (const FARPROC found = GetProcAddress(library, symbol))
      return reinterpret_cast<void*>(found);
  }
  return nullptr;
}

void* find_beside(const char* stem, const char* symbol) {
  const std::string file = "lib" + std::string(stem) + ".dll";
  const std::wstring path = own_folder() + std::wstring(file.begin(), file.end());
  const HMODULE library = LoadLibraryExW(path.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
  void* found = library ? reinterpret_cast<void*>(GetProcAddress(library, symbol)) : nullptr;
  if (found) return found;
  const DWORD error = GetLastError();
  throw_unloadable(file, "Windows error " + std::to_string(error));
}

#else

void* find_loaded(const char* stem, const char* symbol) {
  void* library = dlopen(("lib" + std::string(stem) + kSuffix).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return library ? dlsym(library, symbol) : nullptr;
}

void* find_anywhere(const char* symbol) { return dlsym(RTLD_DEFAULT, symbol); }

void* find_beside(const char* stem, const char* symbol) {
  const std::string file = "lib" + std::string(stem) + kSuffix;
  void* library = dlopen((*kOwnFolder + file).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* found = library ? dlsym(library, symbol) : nullptr;
  if (found) return found;
  const char* reason = dlerror();
  throw_unloadable(file, reason ? reason : "it is not opwheel's");
}

#endif

}  // namespace opwheel::binding
