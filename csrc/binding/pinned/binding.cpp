// The binding on the ATen C++ API, for one torch minor.
#include "binding/binding.h"

#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randint.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/GradMode.h>
#include <torch/library.h>

#include <map>
#include <string>

#include "binding/pinned/aten.h"

// Exported by every libtorch, but its header is not in every wheel.
namespace caffe2 {
TORCH_API const std::map<std::string, std::string>& GetBuildOptions();
}

namespace opwheel::binding {
namespace {

using torch::jit::Stack;

int64_t int_of(const c10::IValue& boxed) {
#if OPWHEEL_TORCH_AT_LEAST(2, 0)
  if (boxed.isSymInt()) return boxed.toSymInt().guard_int(__FILE__, __LINE__);
#endif
  return boxed.toInt();
}

Value from_ivalue(c10::IValue&& boxed, const Argument& declared) {
  if (boxed.isNone()) return {};
  switch (declared.type) {
    case Type::Tensor:
      if (declared.optional && !boxed.toTensor().defined()) return {};
      return wrap(std::move(boxed).toTensor());
    case Type::Int: return int_of(boxed);
    case Type::Float: return boxed.toDouble();
    case Type::Bool: return boxed.toBool();
    case Type::String: return String(boxed.toStringRef().begin(), boxed.toStringRef().end());
    case Type::IntList: {
      Shape ints;
      for (const c10::IValue& item : boxed.toListRef()) ints.push_back(int_of(item));
      return ints;
    }
    case Type::TensorList: break;
  }
  Tensors tensors;
  for (const c10::IValue& item : boxed.toListRef()) tensors.push_back(wrap(item.toTensor()));
  return tensors;
}

void push(Values& values, Stack& stack) {
  const auto push_one = [&](auto& value) {
    using T = std::decay_t<decltype(value)>;
    if constexpr (std::is_same_v<T, std::monostate>) {
      stack.emplace_back();
    } else if constexpr (std::is_same_v<T, Tensor>) {
      stack.emplace_back(std::move(aten(value)));
    } else if constexpr (std::is_same_v<T, String>) {
      stack.emplace_back(std::string(view_of(value)));
    } else if constexpr (std::is_same_v<T, Tensors>) {
      c10::List<at::Tensor> tensors;
      for (const Tensor& tensor : value) tensors.push_back(aten(tensor));
      stack.emplace_back(std::move(tensors));
    } else {
      stack.emplace_back(value);
    }
  };
  for (Value& value : values) std::visit(push_one, value);
}

void run_boxed(const Operator& op, Stack& stack) {
  const size_t count = op.schema.arguments.size(), first = stack.size() - count;
  Values arguments;
  arguments.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    arguments.push_back(from_ivalue(std::move(stack[first + i]), op.schema.arguments[i]));
  }
  stack.resize(first);
  Values results = op.run(arguments);
  push(results, stack);
}

template <class Body>
torch::CppFunction boxed_kernel(Body body) {
  struct Kernel : c10::OperatorKernel {
    explicit Kernel(Body body) : body(body) {}
    void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet, Stack* stack) {
      body(handle, *stack);
    }
    Body body;
  };
  return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Kernel>(body));
}

std::string schema_for_this_torch(const Schema& schema) {
  std::string text = schema.text;
#if !OPWHEEL_TORCH_AT_LEAST(2, 0)
  for (size_t at; (at = text.find("SymInt")) != std::string::npos;) text.replace(at, 6, "int");
#endif
  return text;
}

// Gives null if the name is taken. The library is never freed, since that would remove the op.
torch::Library* define_schema(const Operator& op) {
  const Schema& schema = op.schema;
  const c10::OperatorName name(std::string(schema.name_without_overload()),
                               std::string(schema.overload()));
  if (c10::Dispatcher::singleton().findSchema(name)) return nullptr;
  auto* library = new torch::Library(torch::Library::FRAGMENT, std::string(schema.name_space()), {},
                                     "opwheel", 0);
  using Analysis = c10::AliasAnalysisKind;
  library->def(torch::schema(schema_for_this_torch(schema).c_str(),
                             op.is_random ? Analysis::CONSERVATIVE : Analysis::FROM_SCHEMA));
  return library;
}

c10::OperatorHandle registered(const Operator& op) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(std::string(op.schema.name).c_str(), "");
}

// at::parallel_for is inline OpenMP, which would tie this library to one OpenMP runtime, and not
// the one that each libtorch brings. A TensorIterator runs the same loop inside libtorch.
void run_on_threads(int workers, void (*work)(void*), void* context) {
  const at::Tensor slots = at::empty({workers}, at::TensorOptions(at::kByte));
  at::TensorIteratorConfig config;
  config.add_output(slots).resize_outputs(false).check_all_same_dtype(false);
  config.build().for_each([&](char**, const int64_t*, int64_t, int64_t) { work(context); },
                          /*grain_size=*/1);
}

}  // namespace

// Under another minor this library can load and then corrupt memory, so nothing else of torch's
// may be touched first.
void require_fitting_torch() {
  const auto& options = caffe2::GetBuildOptions();
  const auto found = options.find("TORCH_VERSION");
  const std::string loaded = found == options.end() ? "of an unknown version" : found->second;
  const std::string pin =
      std::to_string(OPWHEEL_TORCH_MAJOR) + "." + std::to_string(OPWHEEL_TORCH_MINOR);
  if (loaded.rfind(pin + ".", 0) == 0) return;
  throw std::runtime_error("this library is for torch " + pin + ", but the loaded libtorch is " +
                           loaded + "; `opwheel path --libtorch DIR` names the one that fits");
}

DeviceGuard::DeviceGuard(Device device) : handle_(new c10::DeviceGuard(aten(device))) {}

DeviceGuard::~DeviceGuard() { delete static_cast<c10::DeviceGuard*>(handle_); }

kernels::ThreadPool host_threads() { return {at::get_num_threads, run_on_threads}; }

bool define_op(const Operator& op) {
  torch::Library* library = define_schema(op);
  if (!library) return false;
  const std::string name(op.schema.name);
  const auto run = [&op](const c10::OperatorHandle&, Stack& stack) {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    run_boxed(op, stack);
  };
  library->impl(name.c_str(), c10::DispatchKey::CompositeExplicitAutograd, boxed_kernel(run));
  if (op.autocast_like >= 0) {
    for (const auto key : {c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA}) {
      const auto cast = [&op, key](const c10::OperatorHandle& handle, Stack& stack) {
        const c10::impl::ExcludeDispatchKeyGuard no_autocast(key);
        run_with_autocast(op, handle, stack);
      };
      library->impl(name.c_str(), key, boxed_kernel(cast));
    }
  }
#if OPWHEEL_TORCH_AT_LEAST(1, 13) && !OPWHEEL_TORCH_AT_LEAST(2, 0)
  // This torch alone has no fallback for the key, and would refuse the call before our checks.
  if (op.gradients.empty()) {
    library->impl(name.c_str(), c10::DispatchKey::AutogradMeta,
                  torch::CppFunction::makeFallthrough());
  }
#endif
  if (op.gradients.empty()) return true;
  const auto record = [&op](const c10::OperatorHandle& handle, Stack& stack) {
    run_with_autograd(op, handle, stack);
  };
  library->impl(name.c_str(), c10::DispatchKey::Autograd, boxed_kernel(record));
  return true;
}

bool define_alias(const Operator& alias) {
  torch::Library* library = define_schema(alias);
  if (!library) return false;
  const auto run = [&alias](const c10::OperatorHandle&, Stack& stack) { run_boxed(alias, stack); };
  const std::string name(alias.schema.name);
  library->impl(name.c_str(), c10::DispatchKey::CompositeImplicitAutograd, boxed_kernel(run));
#if OPWHEEL_TORCH_AT_LEAST(2, 0)
  // So torch.func sees the calls that it makes. Else vmap would loop over the alias, and grad would
  // miss a write to an `out` from outside.
  library->impl(name.c_str(), c10::DispatchKey::FuncTorchDynamicLayerFrontMode, boxed_kernel(run));
#endif
  return true;
}

Values call(const Operator& op, Values& arguments) {
  Stack stack;
  push(arguments, stack);
  const c10::OperatorHandle handle = registered(op);
  // If this library is a second copy, the op is the first one's.
  if (handle.schema().arguments().size() != stack.size()) {
    throw std::runtime_error(std::string(op.schema.name) +
                             ": another version of opwheel is loaded, with other arguments");
  }
  handle.callBoxed(&stack);
  Values results;
  for (size_t i = 0; i < stack.size(); ++i) {
    results.push_back(from_ivalue(std::move(stack[i]), op.schema.results.at(i)));
  }
  return results;
}

bool is_pinned() { return true; }

bool wants_gradient(const Tensor& tensor) {
  return c10::GradMode::is_enabled() && aten(tensor).requires_grad();
}

Tensor new_seed() {
  return wrap(at::randint(kSeedLimit, at::IntArrayRef{}, at::TensorOptions(at::kLong)));
}

Tensor resolved(Tensor tensor) { return wrap(aten(tensor).resolve_neg().resolve_conj()); }

Tensor copy_if_recording(const Tensor& tensor) {
  return c10::GradMode::is_enabled() ? wrap(aten(tensor).clone()) : tensor;
}

}  // namespace opwheel::binding
