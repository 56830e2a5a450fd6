#include "binding/onnxruntime/node.h"

#include <algorithm>
#include <string>

#include "binding/build.h"
#include "binding/onnxruntime/outputs.h"
#include "binding/onnxruntime/threads.h"
#include "binding/onnxruntime/values.h"
#include "binding/scanner.h"
#include "binding/text.h"

namespace opwheel::onnxruntime {
namespace {

std::optional<std::string> string_attribute(Api api, const OrtKernelInfo* info,
                                            const std::string& name) {
  size_t size = 0;
  if (!api.succeeded(api.KernelInfoGetAttribute_string(info, name.c_str(), nullptr, &size))) {
    return std::nullopt;
  }
  // The size counts a NUL at the end.
  std::string value(size, '\0');
  api.check(api.KernelInfoGetAttribute_string(info, name.c_str(), value.data(), &size));
  value.pop_back();
  return value;
}

// The runtime would give a node of any later version of the domain to our kernel.
void check_version(Api api, const OrtKernelInfo* info) {
  int64_t version = 0;
  api.check(api.KernelInfoGetAttribute_int64(info, "domain_version", &version));
  if (version >= 1 && version <= kDomainVersion) return;
  fail("the node is of version ", version, " of ", kDomain, ", but opwheel ", binding::version(),
       " knows those from 1 to ", kDomainVersion, ". Use the library of the release that wrote it");
}

Value when_left_out(const Argument& argument) {
  if (argument.default_value) return default_of(argument);
  if (argument.optional) return {};
  if (argument.type == Type::TensorList) return Tensors{};
  fail("the node lacks the argument ", argument.name);
}

}  // namespace

Node::Node(const Operator& op, Api api, const OrtKernelInfo* info)
    : op_(op), api_(api), most_threads_(PoolScope::kFewestThreads) {
  check_version(api, info);
  read_inputs(info);
  for (const Argument& argument : op.schema.arguments) {
    const int position = static_cast<int>(without_inputs_.size());
    const auto inputs = std::count(argument_of_input_.begin(), argument_of_input_.end(), position);
    const int most = argument.type == Type::String ? 0 : 1;
    if (inputs > most && argument.type != Type::TensorList) {
      fail("the node has ", inputs, " inputs for ", argument.name, ", which takes ", most);
    }
    const auto word =
        most == 0 ? string_attribute(api, info, text("string_", argument.name)) : std::nullopt;
    without_inputs_.push_back(word     ? Value(String(word->begin(), word->end()))
                              : inputs ? Value(Tensors{})
                                       : when_left_out(argument));
  }

  size_t outputs = 0;
  api.check(api.KernelInfo_GetOutputCount(info, &outputs));
  const std::optional<std::string> shapes = string_attribute(api, info, "shapes");
  shape_rules_ = shapes ? parse_shape_rules(*shapes, op.schema) : std::vector<ShapeRule>(outputs);
  if (shape_rules_.size() != outputs) {
    fail("the node has ", outputs, " outputs, but its shapes are '", *shapes, "'");
  }
}

void Node::read_inputs(const OrtKernelInfo* info) {
  const std::optional<std::string> names = string_attribute(api_, info, "arguments");
  if (!names) fail("the node lacks the attribute arguments");
  Scanner scanner(*names);
  do {
    const std::string_view name = scanner.word();
    argument_of_input_.push_back(op_.schema.position_of(name));
    if (argument_of_input_.back() >= 0) continue;
    fail("the node has the argument ", name, ", which opwheel ", binding::version(),
         " does not know. Use the library of the release that wrote it");
  } while (scanner.accept(","));
  scanner.expect_end();
  size_t inputs = 0;
  api_.check(api_.KernelInfo_GetInputCount(info, &inputs));
  if (inputs != argument_of_input_.size()) {
    fail("the node has ", inputs, " inputs, but its arguments are '", *names, "'");
  }
}

Values Node::arguments_in(const OrtKernelContext* context) const {
  Values arguments = without_inputs_;
  for (size_t i = 0; i < argument_of_input_.size(); ++i) {
    const Argument& declared = op_.schema.arguments[argument_of_input_[i]];
    Value& argument = arguments[argument_of_input_[i]];
    const OrtValue* input = nullptr;
    api_.check(api_.KernelContext_GetInput(context, i, &input));
    if (!input) fail("the node's input for ", declared.name, " has no name");
    if (declared.type == Type::TensorList) {
      std::get<Tensors>(argument).push_back(tensor_over(api_, input));
    } else {
      argument = argument_from(declared, tensor_over(api_, input));
    }
  }
  return arguments;
}

OrtStatus* Node::run(OrtKernelContext* context) noexcept {
  return api_.status_of([&] {
    const PoolScope threads(api_, context, most_threads_);
    Values arguments = naming_errors(op_.schema.name, [&] { return arguments_in(context); });
    std::vector<std::optional<Shape>> shapes;
    for (const ShapeRule& rule : shape_rules_) shapes.push_back(shape_by(rule, arguments));
    Outputs outputs(api_, context, shapes);
    Values results = op_.run(arguments);
    naming_errors(op_.schema.name, [&] { outputs.fill(flattened(std::move(results))); });
  });
}

}  // namespace opwheel::onnxruntime
