// The binding on torch's stable ABI. It has no autograd: the Python shim adds that.
#include "binding/binding.h"

#include <cstring>
#include <string>

#include "binding/bare_kernel.h"
#include "binding/stable/values.h"

namespace opwheel::binding {
namespace {

void run_boxed(const Operator& op, StableIValue* stack) {
  Values arguments;
  arguments.reserve(op.schema.arguments.size());
  for (const Argument& argument : op.schema.arguments) {
    arguments.push_back(take_argument(stack[arguments.size()], argument));
  }
  Values results = op.run(arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    stack[i] = give_result(results[i], op.schema.results[i]);
  }
}

#ifdef __MINGW32__
// torch is built with MSVC, and cannot catch a MinGW exception. So torch throws ours anew. That
// runs none of our destructors, so the message lies outside the frame.
void run_for_torch(const Operator& op, StableIValue* stack) {
  thread_local std::string message;
  try {
    return run_boxed(op, stack);
  } catch (const std::exception& error) {
    message = error.what();
  }
  aoti_torch_check(false, __func__, "opwheel", 0, message.c_str());
}
#else
constexpr auto run_for_torch = run_boxed;
#endif

// The library handles are never freed, since that would remove the operator.
bool define_schema(const Schema& schema, const std::string& text) {
  const std::string name_space(schema.name_space());
  TorchLibraryHandle library = nullptr;
  OPWHEEL_CHECKED(aoti_torch_library_init_fragment(name_space.c_str(), "opwheel", 0, &library));
  if (aoti_torch_library_def(library, text.c_str()) == AOTI_TORCH_SUCCESS) return true;
  aoti_torch_delete_library_object(library);
  return false;
}

void add_kernel(const Operator& op, const BareKernel& kernel, const char* dispatch_key) {
  const std::string name_space(op.schema.name_space()), name(op.schema.name);
  TorchLibraryHandle library = nullptr;
  *kernel.target = {run_for_torch, &op};
  OPWHEEL_CHECKED(
      aoti_torch_library_init_impl(name_space.c_str(), dispatch_key, "opwheel", 0, &library));
  OPWHEEL_CHECKED(torch_library_impl(library, name.c_str(), kernel.function, TORCH_TARGET_VERSION));
}

size_t end_of_first_tensor_type(const Schema& schema) {
  for (const Argument& argument : schema.arguments) {
    if (argument.type != Type::Tensor && argument.type != Type::TensorList) continue;
    const std::string_view before(schema.text, argument.name.data() - schema.text);
    return before.rfind("Tensor") + std::strlen("Tensor");
  }
  throw std::runtime_error(std::string(schema.name) + " is random, so it must take a tensor");
}

bool may_have_derivative(const Tensor& tensor) {
  return is_floating(part_of(tensor.dtype())) && tensor.is_strided();
}

bool has_tangent(const Tensor& tensor) {
  if (!may_have_derivative(tensor)) return false;
  constexpr StableIValue kLevel = 0;
  StableIValue stack[] = {reinterpret<StableIValue>(Tensor(tensor).release()), kLevel};
  OPWHEEL_CHECKED(torch_call_dispatcher("aten::is_inference", "", stack, TORCH_TARGET_VERSION));
  if (reinterpret<bool>(stack[0])) return false;
  stack[0] = reinterpret<StableIValue>(Tensor(tensor).release());
  OPWHEEL_CHECKED(torch_call_dispatcher("aten::_unpack_dual", "", stack, TORCH_TARGET_VERSION));
  const Tensor primal(reinterpret<AtenTensorHandle>(stack[0]));
  return Tensor(reinterpret<AtenTensorHandle>(stack[1])).is_defined();
}

// See Note [No gradient is dropped].
void refuse_if(bool (*is_needed)(const Tensor&), const char* why, const Operator& op,
               const Values& arguments) {
  for (const Derivative& gradient : op.gradients) {
    for (const int position : gradient.arguments) {
      for_each_tensor(arguments[position], [&](const Tensor& tensor) {
        if (!tensor.is_defined() || !is_needed(tensor)) return;
        throw std::runtime_error(std::string(op.schema.name) + ": " +
                                 std::string(op.schema.arguments[position].name) + why);
      });
    }
  }
}

void add_refusal(const Operator& op) {
  const auto run = [&op](Values& arguments) {
    refuse_if(has_tangent,
              " has a tangent, and the stable library does no forward-mode differentiation; load a "
              "pinned library and no other. In Python, let opwheel.load() load it",
              op, arguments);
    return call(op, arguments);
  };
  add_kernel(*new Operator{op.schema, run}, op.bare_kernels[1], "Autograd");
}

int thread_count() {
  uint32_t count = 1;
  OPWHEEL_CHECKED(torch_get_num_threads(&count));
  return static_cast<int>(count);
}

void run_on_threads(int workers, void (*work)(void*), void* context) {
  using Job = std::pair<void (*)(void*), void*>;
  Job job{work, context};
  const ParallelFunc run_job = [](int64_t, int64_t, void* erased) {
    const auto* job = static_cast<Job*>(erased);
    job->first(job->second);
  };
  OPWHEEL_CHECKED(torch_parallel_for(0, workers, 1, run_job, &job));
}

}  // namespace

// An older libtorch lacks symbols that we link, so the system's loader has refused us already.
void require_fitting_torch() {}

DeviceGuard::DeviceGuard(Device device) {
  DeviceGuardHandle guard = nullptr;
  OPWHEEL_CHECKED(aoti_torch_create_device_guard(device.index, &guard));
  handle_ = guard;
}

DeviceGuard::~DeviceGuard() {
  aoti_torch_delete_device_guard(static_cast<DeviceGuardHandle>(handle_));
}

kernels::ThreadPool host_threads() { return {thread_count, run_on_threads}; }

bool define_op(const Operator& op) {
  if (!define_schema(op.schema, op.schema.text)) return false;
  add_kernel(op, op.bare_kernels[0], "CompositeExplicitAutograd");
  if (!op.gradients.empty()) add_refusal(op);
  return true;
}

bool define_alias(const Operator& alias) {
  std::string text = alias.schema.text;
  // The C shim cannot mark an op as random. But TorchScript neither merges nor folds calls that
  // may write to an argument.
  if (alias.is_random) text.insert(end_of_first_tensor_type(alias.schema), "(a!)");
  if (!define_schema(alias.schema, text)) return false;
  add_kernel(alias, alias.bare_kernels[0], "CompositeImplicitAutograd");
  return true;
}

void define_torchtext_classes() {}

// Not through the dispatcher, which would drop the text of an error.
Values call(const Operator& op, Values& arguments) {
  refuse_if(wants_gradient,
            " requires a gradient, and the stable library records none; turn grad mode off, or "
            "load a pinned library and no other. In Python, let opwheel.load() load it",
            op, arguments);
  for (Value& argument : arguments) {
    for_each_tensor(argument, [](Tensor& tensor) { tensor = resolved(std::move(tensor)); });
  }
  return op.run(arguments);
}

bool is_pinned() { return false; }

// The C shim cannot ask for requires_grad. But a view is no leaf just when autograd recorded it.
bool wants_gradient(const Tensor& tensor) {
  if (!aoti_torch_grad_mode_is_enabled() || !may_have_derivative(tensor)) return false;
  StableIValue stack[] = {reinterpret<StableIValue>(Tensor(tensor).release())};
  OPWHEEL_CHECKED(torch_call_dispatcher("aten::alias", "", stack, TORCH_TARGET_VERSION));
  OPWHEEL_CHECKED(torch_call_dispatcher("aten::is_leaf", "", stack, TORCH_TARGET_VERSION));
  return !reinterpret<bool>(stack[0]);
}

Tensor new_seed() {
  constexpr StableIValue kNoGenerator = 0;
  StableIValue stack[] = {
      reinterpret<StableIValue>(Tensor::try_allocate({}, {}, DType::Int64, {}).value().release()),
      reinterpret<StableIValue>(kSeedLimit), kNoGenerator};
  OPWHEEL_CHECKED(torch_call_dispatcher("aten::random_", "to", stack, TORCH_TARGET_VERSION));
  return Tensor(reinterpret<AtenTensorHandle>(stack[0]));
}

Tensor resolved(Tensor tensor) {
  if (!tensor.is_defined()) return tensor;
  const bool may_be_conjugate = is_complex(tensor.dtype());
  StableIValue stack[] = {reinterpret<StableIValue>(tensor.release())};
  OPWHEEL_CHECKED(torch_call_dispatcher("aten::resolve_neg", "", stack, TORCH_TARGET_VERSION));
  if (may_be_conjugate) {
    OPWHEEL_CHECKED(torch_call_dispatcher("aten::resolve_conj", "", stack, TORCH_TARGET_VERSION));
  }
  return Tensor(reinterpret<AtenTensorHandle>(stack[0]));
}

Tensor copy_if_recording(const Tensor& tensor) { return tensor; }

}  // namespace opwheel::binding
