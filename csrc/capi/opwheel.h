/* opwheel's C API: the only symbols that the library exports.
 *
 * Loading the library registers its ops with the libtorch in the process; no call is needed. No
 * exception leaves these functions, they may be called from any thread, and the library owns every
 * string that they return. */
#ifndef OPWHEEL_H
#define OPWHEEL_H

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

typedef enum opwheel_status {
  OPWHEEL_OK = 0,
  OPWHEEL_ERROR = 1,
  /* This library is pinned to another torch than the loaded one, and has registered nothing. */
  OPWHEEL_WRONG_TORCH = 2,
  /* Another copy of opwheel has registered the ops, so this one has registered nothing. */
  OPWHEEL_SECOND_COPY = 3
} opwheel_status;

/* Why the last call on this thread did not give OPWHEEL_OK. Valid until the next such call. */
OPWHEEL_API const char* opwheel_last_error(void);

/* How registration went when the library was loaded. */
OPWHEEL_API opwheel_status opwheel_load_status(void);

/* A JSON object: "version", "flavor", "binding" ("stable" or "pinned"), "torch" (the pinned minor,
 * or the oldest that fits), "abi" ("new" or "old") and "gradients" (whether the library records
 * them without Python). */
OPWHEEL_API const char* opwheel_build_info(void);

/* Defines each upstream name that is still free. `namespaces` is "all", "none" or a comma-separated
 * list, as in OPWHEEL_ALIASES. */
OPWHEEL_API opwheel_status opwheel_define_aliases(const char* namespaces);

/* The instruction set that the kernels use: "baseline", "avx2" or "avx512". NULL if OPWHEEL_CPU
 * names one that cannot be used. */
OPWHEEL_API const char* opwheel_cpu(void);

/* Chooses the instruction set for the whole process. Fails if the CPU lacks it. */
OPWHEEL_API opwheel_status opwheel_set_cpu(const char* name);

/* The op table as JSON, or NULL on failure. This is for the Python shim of the same version: the
 * format may change in any release. */
OPWHEEL_API const char* opwheel_internal_op_table(void);

#ifdef __cplusplus
}
#endif

#endif /* OPWHEEL_H */
