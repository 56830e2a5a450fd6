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
#else
#include <dlfcn.h>

// The flags are those of Java's System.load.
void* open_library(const std::string& path) {
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  return dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

std::string why_not_opened() { return dlerror(); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }
#endif
