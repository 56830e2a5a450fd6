// The part of ONNX Runtime's C API that we use, so that building needs none of its files.
//
// That API is a table of functions that only grows. tests/csrc/onnxruntime holds these places,
// types and numbers against the real header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

struct OrtApi;
struct OrtCustomOpDomain;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtValue;

namespace opwheel::onnxruntime {

// That of onnxruntime 1.17, the first that lends its threads.
constexpr uint32_t kApiVersion = 17;

constexpr int kInvalidArgument = 2;
constexpr int kAnyElementType = 0, kVariadic = 2, kDefaultMemory = 0;

// ONNX's element types, in DType's order. onnxruntime has no complex tensors.
constexpr int kElementTypes[] = {9, 2, 3, 5, 6, 7, 10, 16, 1, 11};

struct ApiBase {
  const OrtApi* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)();
};

struct CustomOp {
  uint32_t version;
  void* (*CreateKernel)(const CustomOp*, const OrtApi*, const OrtKernelInfo*);
  const char* (*GetName)(const CustomOp*);
  const char* (*GetExecutionProviderType)(const CustomOp*);
  int (*GetInputType)(const CustomOp*, size_t);
  size_t (*GetInputTypeCount)(const CustomOp*);
  int (*GetOutputType)(const CustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const CustomOp*);
  void (*KernelCompute)(void*, OrtKernelContext*);
  void (*KernelDestroy)(void*);
  int (*GetInputCharacteristic)(const CustomOp*, size_t);
  int (*GetOutputCharacteristic)(const CustomOp*, size_t);
  int (*GetInputMemoryType)(const CustomOp*, size_t);
  int (*GetVariadicInputMinArity)(const CustomOp*);
  int (*GetVariadicInputHomogeneity)(const CustomOp*);
  int (*GetVariadicOutputMinArity)(const CustomOp*);
  int (*GetVariadicOutputHomogeneity)(const CustomOp*);
  OrtStatus* (*CreateKernelV2)(const CustomOp*, const OrtApi*, const OrtKernelInfo*, void**);
  OrtStatus* (*KernelComputeV2)(void*, OrtKernelContext*);
  void (*InferOutputShapeFn)();
  int (*GetStartVersion)(const CustomOp*);
  int (*GetEndVersion)(const CustomOp*);
};

// Each entry's place, name and type.
#define OPWHEEL_ONNXRUNTIME_ENTRIES(entry)                                                    \
  entry(0, CreateStatus, OrtStatus*(int, const char*));                                       \
  entry(2, GetErrorMessage, const char*(const OrtStatus*));                                   \
  entry(26, CreateCustomOpDomain, OrtStatus*(const char*, OrtCustomOpDomain**));              \
  entry(27, CustomOpDomain_Add, OrtStatus*(OrtCustomOpDomain*, const CustomOp*));             \
  entry(28, AddCustomOpDomain, OrtStatus*(OrtSessionOptions*, OrtCustomOpDomain*));           \
  entry(51, GetTensorMutableData, OrtStatus*(OrtValue*, void**));                             \
  entry(60, GetTensorElementType, OrtStatus*(const OrtTensorTypeAndShapeInfo*, int*));        \
  entry(61, GetDimensionsCount, OrtStatus*(const OrtTensorTypeAndShapeInfo*, size_t*));       \
  entry(62, GetDimensions, OrtStatus*(const OrtTensorTypeAndShapeInfo*, int64_t*, size_t));   \
  entry(65, GetTensorTypeAndShape, OrtStatus*(const OrtValue*, OrtTensorTypeAndShapeInfo**)); \
  entry(86, KernelInfoGetAttribute_int64,                                                     \
        OrtStatus*(const OrtKernelInfo*, const char*, int64_t*));                             \
  entry(87, KernelInfoGetAttribute_string,                                                    \
        OrtStatus*(const OrtKernelInfo*, const char*, char*, size_t*));                       \
  entry(90, KernelContext_GetInput,                                                           \
        OrtStatus*(const OrtKernelContext*, size_t, const OrtValue**));                       \
  entry(91, KernelContext_GetOutput,                                                          \
        OrtStatus*(OrtKernelContext*, size_t, const int64_t*, size_t, OrtValue**));           \
  entry(93, ReleaseStatus, void(OrtStatus*));                                                 \
  entry(99, ReleaseTensorTypeAndShapeInfo, void(OrtTensorTypeAndShapeInfo*));                 \
  entry(230, KernelInfo_GetInputCount, OrtStatus*(const OrtKernelInfo*, size_t*));            \
  entry(231, KernelInfo_GetOutputCount, OrtStatus*(const OrtKernelInfo*, size_t*));           \
  entry(274, KernelContext_ParallelFor,                                                       \
        OrtStatus*(const OrtKernelContext*, void (*)(void*, size_t), size_t, size_t, void*))

// A process can hold two runtimes, so the table is never global.
class Api {
 public:
  explicit Api(const OrtApi* table) : table_(table) {}

#define OPWHEEL_ENTRY(place, name, ...)          \
  template <class... Arguments>                  \
  auto name(Arguments... arguments) const {      \
    return at<__VA_ARGS__>(place)(arguments...); \
  }                                              \
  static_assert(true)
  OPWHEEL_ONNXRUNTIME_ENTRIES(OPWHEEL_ENTRY);
#undef OPWHEEL_ENTRY

  // Both take the status over.
  bool succeeded(OrtStatus* status) const {
    if (status) ReleaseStatus(status);
    return !status;
  }
  void check(OrtStatus* status) const {
    if (!status) return;
    const std::runtime_error error(GetErrorMessage(status));
    ReleaseStatus(status);
    throw error;
  }

  // No exception may reach the runtime, which another compiler may have built.
  template <class Body>
  OrtStatus* status_of(const Body& body) const noexcept try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return CreateStatus(kInvalidArgument, error.what());
  }

 private:
  template <class Function>
  Function* at(size_t place) const {
    return reinterpret_cast<Function* const*>(table_)[place];
  }

  const OrtApi* table_;
};

}  // namespace opwheel::onnxruntime
