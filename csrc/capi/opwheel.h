/* opwheel's C API: the only symbols that the library exports. docs/c-api.md has an example.
 *
 * Loading the library registers its ops with the libtorch in the process; no call is needed. No
 * exception leaves these functions, and they may be called from any thread. None keeps a pointer
 * that it is given, and the library owns every string that they return. */
#ifndef OPWHEEL_H
#define OPWHEEL_H

#include <stdint.h>

/* Rises when something is added. Nothing is ever removed or changed, so a program works with every
 * library whose opwheel_api_version() is at least the one that it was compiled with. */
#define OPWHEEL_API_VERSION 2

#if defined(_WIN32) && defined(OPWHEEL_BUILDING)
#define OPWHEEL_API __declspec(dllexport)
#elif defined(_WIN32)
#define OPWHEEL_API __declspec(dllimport)
#else
#define OPWHEEL_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The library ---- */

typedef enum opwheel_status {
  OPWHEEL_OK = 0,
  OPWHEEL_ERROR = 1,
  /* This library is pinned to another torch than the loaded one. It has registered nothing, and
   * every function that needs torch gives this status. */
  OPWHEEL_WRONG_TORCH = 2,
  /* Another copy of opwheel has registered the ops, so this one has registered nothing. Only
   * opwheel_load_status gives this, and calls through this copy work. */
  OPWHEEL_SECOND_COPY = 3
} opwheel_status;

/* The OPWHEEL_API_VERSION that the library was built with. */
OPWHEEL_API int32_t opwheel_api_version(void);

/* Why the last call on this thread failed, in UTF-8. Valid until the next one on it fails. */
OPWHEEL_API const char* opwheel_last_error(void);

/* How registration went when the library was loaded. */
OPWHEEL_API opwheel_status opwheel_load_status(void);

/* A JSON object: "version", "api" (as opwheel_api_version), "flavor", "binding" ("stable" or
 * "pinned"), "torch" (the pinned minor, or the oldest that fits), "abi" ("new" or "old") and
 * "gradients" (whether the library records them without Python). A CUDA flavor also has "nvcc" and
 * "architectures". Valid for ever. */
OPWHEEL_API const char* opwheel_build_info(void);

/* 1 if opwheel_call records gradients, else 0. It takes a pinned library, and that the stable one
 * was not loaded before it. */
OPWHEEL_API int32_t opwheel_has_gradients(void);

/* Defines each upstream name that is still free. `namespaces` is "all", "none" or a comma-separated
 * list, as in OPWHEEL_ALIASES. On a pinned library, "torchtext" stands for its classes. */
OPWHEEL_API opwheel_status opwheel_define_aliases(const char* namespaces);

/* The instruction set that the kernels use: "baseline", "avx2" or "avx512". NULL if OPWHEEL_CPU
 * names one that cannot be used. Valid for ever. */
OPWHEEL_API const char* opwheel_cpu(void);

/* Chooses the instruction set for the whole process. Fails if the CPU lacks it. */
OPWHEEL_API opwheel_status opwheel_set_cpu(const char* name);

/* ---- Tensors ---- */

/* An at::Tensor. A pointer to one is also an AtenTensorHandle, DJL's PtNDArray.getHandle() and
 * TorchSharp's Tensor.Handle, so a cast is all that those need.
 *
 * A tensor that you pass is borrowed for the call. One that you get is yours: C++ `new` made it,
 * so free it once, with opwheel_tensor_free or `delete`, or hand it to a host that does. */
typedef struct opwheel_tensor opwheel_tensor;

/* These are torch's own numbers. */
typedef enum opwheel_dtype {
  OPWHEEL_UINT8 = 0,
  OPWHEEL_INT8 = 1,
  OPWHEEL_INT16 = 2,
  OPWHEEL_INT32 = 3,
  OPWHEEL_INT64 = 4,
  OPWHEEL_FLOAT16 = 5,
  OPWHEEL_FLOAT32 = 6,
  OPWHEEL_FLOAT64 = 7,
  OPWHEEL_COMPLEX64 = 9,
  OPWHEEL_COMPLEX128 = 10,
  OPWHEEL_BOOL = 11,
  OPWHEEL_BFLOAT16 = 15
} opwheel_dtype;

/* Makes a CPU tensor from a copy of `data`, which is in row-major order. `bytes` must be its exact
 * size, and `dtype` an opwheel_dtype. You own `*tensor`, which is NULL after a failure. */
OPWHEEL_API opwheel_status opwheel_tensor_new(int32_t dtype, const int64_t* shape, int32_t rank,
                                              const void* data, int64_t bytes,
                                              opwheel_tensor** tensor);

/* Borrows `tensor`, and gives its opwheel_dtype. Fails if it has another. */
OPWHEEL_API opwheel_status opwheel_tensor_dtype(const opwheel_tensor* tensor, int32_t* dtype);

/* Borrows `tensor`, and gives its count of dimensions. */
OPWHEEL_API opwheel_status opwheel_tensor_rank(const opwheel_tensor* tensor, int32_t* rank);

/* Borrows `tensor`, and writes its sizes to `shape`, which has room for `capacity` of them. */
OPWHEEL_API opwheel_status opwheel_tensor_shape(const opwheel_tensor* tensor, int64_t* shape,
                                                int32_t capacity);

/* Borrows a dense `tensor`, and copies its elements to `data` in row-major order, whatever its
 * strides. `bytes` must be their exact size. */
OPWHEEL_API opwheel_status opwheel_tensor_read(const opwheel_tensor* tensor, void* data,
                                               int64_t bytes);

/* Takes `tensor` over, and frees it. NULL is allowed. */
OPWHEEL_API void opwheel_tensor_free(opwheel_tensor* tensor);

/* ---- Ops ---- */

typedef enum opwheel_kind {
  OPWHEEL_KIND_DEFAULT = 0, /* the default that the schema gives this argument */
  OPWHEEL_KIND_NONE = 1,
  OPWHEEL_KIND_TENSOR = 2, /* as.tensor; NULL is None */
  OPWHEEL_KIND_INT = 3,    /* as.integer; it will do for a float too */
  OPWHEEL_KIND_FLOAT = 4,  /* as.real */
  OPWHEEL_KIND_BOOL = 5,   /* as.integer, which is false if 0 */
  OPWHEEL_KIND_SEED = 6,   /* for the seed of a random op: a new draw from torch's generator */
  OPWHEEL_KIND_STRING = 7, /* as.items, of the bytes of UTF-8 text */
  OPWHEEL_KIND_INTS = 8,   /* as.items, of int64_t */
  OPWHEEL_KIND_TENSORS = 9 /* as.items, of opwheel_tensor* */
} opwheel_kind;

/* A string or a list: two 64-bit words. `data` may be NULL if `count` is 0. In a result, a 0 byte
 * follows the items, so that a string is a C string too. */
typedef struct opwheel_items {
  const void* data;
  int64_t count;
} opwheel_items;

/* Frees the string or list of a result, but not the tensors in it. NULL is allowed. */
OPWHEEL_API void opwheel_items_free(const opwheel_items* items);

/* An argument or a result: two 64-bit words, with no padding. */
typedef struct opwheel_value {
  int64_t kind; /* an opwheel_kind */
  union {
    int64_t integer;
    double real;
    opwheel_tensor* tensor;
    const opwheel_items* items;
  } as;
} opwheel_value;

/* The schema of each op and then of each upstream name, counted from 0, and NULL past the last.
 * Valid for ever. */
OPWHEEL_API const char* opwheel_schema(int32_t index);

/* For a name that opwheel_call takes: the count of its results, or -1 if there is no such op. */
OPWHEEL_API int32_t opwheel_result_count(const char* op);

/* For such a name: that of an argument, counted from 0, and NULL past the last. Valid for ever. */
OPWHEEL_API const char* opwheel_argument_name(const char* op, int32_t index);

/* Calls an op by its name, with or without "opwheel::", or by an upstream name.
 *
 * `arguments` are in the schema's order, and those left off at the end take their defaults. Their
 * tensors are borrowed, not copied; only the `out` of an upstream name is written to.
 *
 * `results` has room for `capacity` values, and must not overlap `arguments`. You own each tensor,
 * string and list in it, and each tensor in a list. `result_count` may be NULL. After a failure
 * `results` is untouched, and there is nothing to free.
 *
 * Gradients are recorded as the thread's grad mode says. Without opwheel_has_gradients, a call
 * fails where one would be lost. */
OPWHEEL_API opwheel_status opwheel_call(const char* op, const opwheel_value* arguments,
                                        int32_t argument_count, opwheel_value* results,
                                        int32_t capacity, int32_t* result_count);

/* The op table as JSON, or NULL on failure. This is for the Python shim of the same version: the
 * format may change in any release. Valid for ever. */
OPWHEEL_API const char* opwheel_internal_op_table(void);

#ifdef __cplusplus
}
#endif

#endif /* OPWHEEL_H */
