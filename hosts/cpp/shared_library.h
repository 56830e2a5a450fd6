// The system's loader.
#pragma once

#include <string>

// Opens that very file, and searches for no other of its name. Gives null if it cannot.
void* open_library(const std::string& path);
std::string why_not_opened();

void* find_symbol(void* library, const char* name);

// The program links only libtorch's CPU part, since CUDA's libraries are slow to load. This adds
// the rest, or throws an error that begins with `user`. It does nothing on Windows.
void open_all_of_libtorch(const std::string& user);
