#include "binding/onnxruntime/domain.h"

#include <deque>
#include <map>
#include <mutex>
#include <string>

#include "binding/binding.h"
#include "binding/onnxruntime/node.h"
#include "binding/text.h"

namespace opwheel::onnxruntime {
namespace {

struct DefinedOp : CustomOp {
  const Operator* op;
  std::string name;
};

// Never destroyed, since a session may outlive the library's statics.
std::deque<DefinedOp>& defined_ops() {
  static auto& all = *new std::deque<DefinedOp>;
  return all;
}

OrtStatus* create_node(const CustomOp* custom, const OrtApi* table, const OrtKernelInfo* info,
                       void** node) {
  const Operator& op = *static_cast<const DefinedOp*>(custom)->op;
  const Api api(table);
  return api.status_of(
      [&] { *node = naming_errors(op.schema.name, [&] { return new Node(op, api, info); }); });
}

// One list of inputs and one of outputs, of any types. The runtime's other forms would want a
// kernel for each mix of dtypes. So the file declares the outputs' types.
CustomOp custom_op() {
  CustomOp op{};
  op.version = kApiVersion;
  op.GetName = [](const CustomOp* self) {
    return static_cast<const DefinedOp*>(self)->name.c_str();
  };
  op.GetExecutionProviderType = [](const CustomOp*) { return "CPUExecutionProvider"; };
  op.GetInputType = op.GetOutputType = [](const CustomOp*, size_t) { return kAnyElementType; };
  op.GetInputTypeCount = op.GetOutputTypeCount = [](const CustomOp*) { return size_t{1}; };
  op.GetInputCharacteristic = [](const CustomOp*, size_t) { return kVariadic; };
  op.GetOutputCharacteristic = op.GetInputCharacteristic;
  op.GetInputMemoryType = [](const CustomOp*, size_t) { return kDefaultMemory; };
  op.GetVariadicInputMinArity = op.GetVariadicOutputMinArity = [](const CustomOp*) { return 1; };
  op.GetVariadicInputHomogeneity = [](const CustomOp*) { return 0; };
  op.GetVariadicOutputHomogeneity = op.GetVariadicInputHomogeneity;
  op.CreateKernelV2 = create_node;
  op.KernelComputeV2 = [](void* node, OrtKernelContext* context) {
    return static_cast<Node*>(node)->run(context);
  };
  op.KernelDestroy = [](void* node) { delete static_cast<Node*>(node); };
  return op;
}

}  // namespace

void add_domain(const OrtApi* table, OrtSessionOptions* options) {
  // Sessions keep pointers into a domain, so each runtime gets one, for good.
  static auto& domains = *new std::map<const OrtApi*, OrtCustomOpDomain*>;
  static auto& mutex = *new std::mutex;
  const std::lock_guard<std::mutex> lock(mutex);
  const Api api(table);
  if (!domains.count(table)) {
    OrtCustomOpDomain* domain = nullptr;
    api.check(api.CreateCustomOpDomain(kDomain, &domain));
    for (const DefinedOp& op : defined_ops()) api.check(api.CustomOpDomain_Add(domain, &op));
    domains[table] = domain;
  }
  api.check(api.AddCustomOpDomain(options, domains[table]));
}

}  // namespace opwheel::onnxruntime

bool opwheel::binding::define_op(const Operator& op) {
  const std::string_view name = op.schema.name.substr(op.schema.name_space().size() + 2);
  onnxruntime::defined_ops().push_back({onnxruntime::custom_op(), &op, std::string(name)});
  return true;
}
