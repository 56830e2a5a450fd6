// Runs a .pt2 file that AOTInductor compiled.
#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

// libtorch's loader goes by the name too.
bool is_package(const std::string& path);

std::vector<at::Tensor> run_package(const std::string& path, std::vector<at::Tensor> inputs);
