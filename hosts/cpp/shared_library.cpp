#include "shared_library.h"

#ifdef _WIN32
#include <windows.h>

#include <filesystem>

void* open_library(const std::string& path) {
  return LoadLibraryW(std::filesystem::absolute(path).c_str());
}

std::string why_not_opened() { return "Windows error " + std::to_string(GetLastError()); }

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

void open_all_of_libtorch(const std::string&) {}
#else
#include <dlfcn.h>

#include <stdexcept>

// The flags are those of Java's System.load.
void* open_library(const std::string& path) {
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  return dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

std::string why_not_opened() { return dlerror(); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

void open_all_of_libtorch(const std::string& user) {
#ifdef __APPLE__
  const std::string libtorch = "@rpath/libtorch.dylib";
#else
  const std::string libtorch = "libtorch.so";
#endif
  if (!dlopen(libtorch.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
    throw std::runtime_error(user + " needs " + libtorch + " (" + dlerror() + ")");
  }
}
#endif
