#include "package.h"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <stdexcept>

#include "shared_library.h"

bool is_package(const std::string& path) {
  const std::string suffix = ".pt2";
  return path.size() >= suffix.size() && path.substr(path.size() - suffix.size()) == suffix;
}

#if __has_include(<torch/csrc/inductor/aoti_package/model_package_loader.h>)
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

namespace {

const char* text_of(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch ? from_torch->what_without_backtrace() : error.what();
}

auto open_package(const std::string& path) {
  try {
    return std::make_unique<torch::inductor::AOTIModelPackageLoader>(path);
  } catch (const std::exception& error) {
    throw std::runtime_error(
        "cannot load " + path +
        ", which must come from this libtorch's aoti_compile_and_package: " + text_of(error));
  }
}

// Inductor's own loops throw at a bad index, and nothing can catch that in an OpenMP region.
[[noreturn]] void report_and_exit() {
  if (!std::current_exception()) std::abort();
  try {
    throw;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "run_model: %s\n", text_of(error));
  }
  std::_Exit(1);
}

}  // namespace

std::vector<at::Tensor> run_package(const std::string& path, std::vector<at::Tensor> inputs) {
  // The package links that, and has no search path of its own.
  open_all_of_libtorch("a .pt2 file");
  // Else the compiled code trusts each input's dtype, sizes and strides.
  static char check_inputs[] = "AOTI_RUNTIME_CHECK_INPUTS=1";
  if (!std::getenv("AOTI_RUNTIME_CHECK_INPUTS")) putenv(check_inputs);
  std::set_terminate(report_and_exit);
  return open_package(path)->run(inputs);
}
#else
std::vector<at::Tensor> run_package(const std::string& path, std::vector<at::Tensor>) {
  throw std::runtime_error("this libtorch is too old to run " + path);
}
#endif
