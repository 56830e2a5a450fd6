// The system's loader.
#pragma once

#include <string>

// Opens that very file, and searches for no other of its name. Gives null if it cannot.
void* open_library(const std::string& path);
std::string why_not_opened();

void* find_symbol(void* library, const char* name);
