// Runs a TorchScript file, or a .pt2 file from AOTInductor, with opwheel's library and no Python.
//
// INPUTS is the tuple of the model's arguments, written by torch.save. OUTPUT gets a tuple of all
// tensors in the result, depth first, for torch.load. With --backward it gets instead the gradient
// of their sum for each floating tensor among the arguments. Each --ops names a further library
// of ops, as `opwheel build my_op.cpp` makes.
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "opwheel.h"
#include "package.h"
#include "shared_library.h"

namespace {

constexpr const char* kUsage =
    "usage: run_model [--backward] [--ops FILE]... LIBRARY MODEL INPUTS OUTPUT\n";

// Loading is all that registration needs.
void* load(const std::string& path, const char* advice) {
  if (void* library = open_library(path)) return library;
  const std::string reason = why_not_opened();
  throw std::runtime_error("cannot load " + path + ", which may be for another libtorch; " +
                           advice + " (" + reason + ")");
}

void load_opwheel(const std::string& path, bool needs_gradients) {
  void* library = load(path, "`opwheel path --libtorch DIR` names the one that fits");
  const auto symbol = [&](const char* name) {
    if (void* found = find_symbol(library, name)) return found;
    throw std::runtime_error(path + " is not an opwheel library");
  };
#define OPWHEEL_CALL(name) reinterpret_cast<decltype(&name)>(symbol(#name))()
  if (OPWHEEL_CALL(opwheel_load_status) != OPWHEEL_OK) {
    throw std::runtime_error(OPWHEEL_CALL(opwheel_last_error));
  }
  const std::string info = OPWHEEL_CALL(opwheel_build_info);
  if (needs_gradients && info.find("\"gradients\":true") == std::string::npos) {
    throw std::runtime_error("--backward needs a pinned library, and " + path +
                             " is the stable one");
  }
  if (info.find("\"flavor\":\"cpu\"") == std::string::npos) open_all_of_libtorch("a CUDA flavor");
}

std::vector<c10::IValue> read_arguments(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  const c10::IValue saved = torch::jit::pickle_load({std::istreambuf_iterator<char>(file), {}});
  if (!saved.isTuple()) throw std::runtime_error(path + " must hold a tuple of arguments");

  std::vector<c10::IValue> arguments = saved.toTupleRef().elements().vec();
  // A pickled list has no element type, and the model checks for one.
  for (c10::IValue& argument : arguments) {
    if (!argument.isList() || argument.toList().empty()) continue;
    c10::impl::GenericList typed(argument.toList().get(0).type());
    if (argument.toList().get(0).isTensor()) typed.unsafeSetElementType(c10::TensorType::get());
    for (const c10::IValue& item : argument.toListRef()) typed.push_back(item);
    argument = typed;
  }
  return arguments;
}

void write_tensors(const std::string& path, const std::vector<at::Tensor>& tensors) {
  std::vector<c10::IValue> items;
  for (const at::Tensor& tensor : tensors) items.emplace_back(tensor.detach());
  const std::vector<char> bytes = torch::jit::pickle_save(c10::ivalue::Tuple::create(items));
  std::ofstream file(path, std::ios::binary);
  file.write(bytes.data(), bytes.size());
  file.close();
  if (!file) throw std::runtime_error("cannot write " + path);
}

void collect_tensors(const c10::IValue& value, std::vector<at::Tensor>& found) {
  if (value.isTensor()) {
    found.push_back(value.toTensor());
  } else if (value.isTuple()) {
    for (const c10::IValue& item : value.toTupleRef().elements()) collect_tensors(item, found);
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) collect_tensors(item, found);
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) collect_tensors(entry.value(), found);
  }
}

std::vector<at::Tensor> tensors_among(const std::vector<c10::IValue>& values) {
  std::vector<at::Tensor> found;
  for (const c10::IValue& value : values) collect_tensors(value, found);
  return found;
}

std::vector<at::Tensor> forward(torch::jit::Module& model,
                                const std::vector<c10::IValue>& arguments) {
  return tensors_among({model.forward(arguments)});
}

std::vector<at::Tensor> gradients(torch::jit::Module& model,
                                  const std::vector<c10::IValue>& arguments) {
  std::vector<at::Tensor> inputs, sums;
  for (const at::Tensor& tensor : tensors_among(arguments)) {
    if (tensor.is_floating_point()) inputs.push_back(tensor.requires_grad_());
  }
  for (const at::Tensor& result : forward(model, arguments)) {
    if (result.requires_grad()) sums.push_back(result.sum());
  }
  std::vector<at::Tensor> found = torch::autograd::grad(
      sums, inputs, {}, /*retain_graph=*/false, /*create_graph=*/false, /*allow_unused=*/true);
  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i].defined()) found[i] = inputs[i].new_zeros(inputs[i].sizes());
  }
  return found;
}

std::vector<at::Tensor> run(const std::string& path, const std::vector<c10::IValue>& arguments,
                            bool backward) {
  if (is_package(path)) return run_package(path, tensors_among(arguments));
  torch::jit::Module model = torch::jit::load(path);
  const c10::InferenceMode inference(!backward);
  return backward ? gradients(model, arguments) : forward(model, arguments);
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> paths, more_ops;
  bool backward = false;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    if (word == "--backward") {
      backward = true;
    } else if (word == "--ops" && i + 1 < argc) {
      more_ops.push_back(argv[++i]);
    } else {
      paths.push_back(word);
    }
  }
  if (paths.size() != 4) {
    std::cerr << kUsage;
    return 2;
  }
  try {
    if (backward && is_package(paths[1])) {
      throw std::runtime_error("--backward needs a TorchScript file; a .pt2 file has no gradients");
    }
    // First, so that opwheel leaves alone any upstream name that these define.
    for (const std::string& path : more_ops) load(path, "build it with --libtorch DIR");
    load_opwheel(paths[0], backward);
    write_tensors(paths[3], run(paths[1], read_arguments(paths[2]), backward));
    return 0;
  } catch (const c10::Error& error) {
    std::cerr << "run_model: " << error.what_without_backtrace() << "\n";
  } catch (const std::exception& error) {
    std::cerr << "run_model: " << error.what() << "\n";
  }
  return 1;
}
