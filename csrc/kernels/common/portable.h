#pragma once

// Marks arithmetic that the CPU and CUDA kernels share. On Windows nvcc hands it to MSVC, so it
// may use no GCC extension, and its header may not include simd.h.
#ifdef __CUDACC__
#define OPWHEEL_PORTABLE __host__ __device__
#else
#define OPWHEEL_PORTABLE
#endif
