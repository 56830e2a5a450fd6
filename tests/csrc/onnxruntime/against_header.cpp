// Compiles only if our declarations fit ONNX Runtime's.
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "binding/onnxruntime/api.h"

using namespace opwheel::onnxruntime;

// Their type, as we spell it.
template <class T, bool = std::is_enum_v<T>>
struct Ours {
  using type = T;
};
template <class T>
using Spelled = typename Ours<T>::type;
template <class Enum>
struct Ours<Enum, true> {
  static_assert(sizeof(Enum) == sizeof(int));
  using type = int;
};
template <>
struct Ours<const OrtCustomOp> {
  using type = const CustomOp;
};
template <class T>
struct Ours<T*, false> {
  using type = Spelled<T>*;
};
template <class Result, class... Parameters, bool kIsNoexcept>
struct Ours<Result(Parameters...) noexcept(kIsNoexcept), false> {
  using type = Spelled<Result>(Spelled<Parameters>...);
};

#define ENTRY(place, name, ...)                                                                   \
  static_assert(offsetof(OrtApi, name) == place * sizeof(void*), "the place of " #name);          \
  static_assert(std::is_same_v<Spelled<decltype(OrtApi::name)>, std::add_pointer_t<__VA_ARGS__>>, \
                "the type of " #name)
OPWHEEL_ONNXRUNTIME_ENTRIES(ENTRY);

#define MEMBER(Real, Own, name)                               \
  static_assert(offsetof(Real, name) == offsetof(Own, name)); \
  static_assert(std::is_same_v<Spelled<decltype(Real::name)>, decltype(Own::name)>)
MEMBER(OrtApiBase, ApiBase, GetApi);
MEMBER(OrtApiBase, ApiBase, GetVersionString);
#define OF_OP(name) MEMBER(OrtCustomOp, CustomOp, name)
OF_OP(version);
OF_OP(CreateKernel);
OF_OP(GetName);
OF_OP(GetExecutionProviderType);
OF_OP(GetInputType);
OF_OP(GetInputTypeCount);
OF_OP(GetOutputType);
OF_OP(GetOutputTypeCount);
OF_OP(KernelCompute);
OF_OP(KernelDestroy);
OF_OP(GetInputCharacteristic);
OF_OP(GetOutputCharacteristic);
OF_OP(GetInputMemoryType);
OF_OP(GetVariadicInputMinArity);
OF_OP(GetVariadicInputHomogeneity);
OF_OP(GetVariadicOutputMinArity);
OF_OP(GetVariadicOutputHomogeneity);
OF_OP(CreateKernelV2);
OF_OP(KernelComputeV2);
OF_OP(GetStartVersion);
OF_OP(GetEndVersion);
// The next version of the API added this.
static_assert(sizeof(CustomOp) == offsetof(OrtCustomOp, GetMayInplace));

static_assert(kApiVersion <= ORT_API_VERSION);
static_assert(kInvalidArgument == ORT_INVALID_ARGUMENT);
static_assert(kAnyElementType == ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED);
static_assert(kVariadic == INPUT_OUTPUT_VARIADIC);
static_assert(kDefaultMemory == OrtMemTypeDefault);

#define ELEMENT(place, name) \
  static_assert(kElementTypes[place] == ONNX_TENSOR_ELEMENT_DATA_TYPE_##name)
ELEMENT(0, BOOL);
ELEMENT(1, UINT8);
ELEMENT(2, INT8);
ELEMENT(3, INT16);
ELEMENT(4, INT32);
ELEMENT(5, INT64);
ELEMENT(6, FLOAT16);
ELEMENT(7, BFLOAT16);
ELEMENT(8, FLOAT);
ELEMENT(9, DOUBLE);
