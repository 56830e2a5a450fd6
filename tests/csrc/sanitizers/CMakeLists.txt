# The stable library and onnxruntime's under sanitizers. Linux x86-64 with AVX2, and GCC 12 or later.
cmake_minimum_required(VERSION 3.24...4.1)
project(opwheel_sanitized LANGUAGES CXX)

option(OPWHEEL_FIND_RACES "Look for data races, in place of bad addresses" OFF)
if(OPWHEEL_FIND_RACES)
  set(sanitize -fsanitize=thread)
else()
  set(sanitize -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr
               -fno-sanitize-recover=all)
endif()
add_compile_options(${sanitize} -g1)
add_link_options(${sanitize})
# Release would set some files' optimisation apart.
set(CMAKE_BUILD_TYPE None)
add_compile_definitions(NDEBUG)
add_subdirectory(../../.. opwheel EXCLUDE_FROM_ALL)
set_target_properties(stable onnxruntime_ops PROPERTIES
                      EXCLUDE_FROM_ALL OFF LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_link_options(stable PRIVATE -Wl,-z,undefs)
target_link_options(onnxruntime_ops PRIVATE -Wl,-z,undefs)

# Any more takes many times as long to compile.
foreach(target core kernels binding_stable onnxruntime_ops simd_baseline simd_avx2 simd_avx512)
  target_compile_options(${target} PRIVATE -O1)
endforeach()

# Without AVX-512, the compiler makes its vectors of two halves, so that its kernels still run.
file(STRINGS /proc/cpuinfo has_avx512 REGEX avx512vl LIMIT_COUNT 1)
if(NOT has_avx512)
  target_compile_options(simd_avx512 PRIVATE -mno-avx512f)
  set_source_files_properties(../../../csrc/kernels/common/cpu.cpp TARGET_DIRECTORY kernels
                              PROPERTIES COMPILE_DEFINITIONS OPWHEEL_AVX512_BY_HALVES)
endif()

if(OPWHEEL_FIND_RACES)
  target_sources(stable PRIVATE plain_threads.cpp)
else()
  # The tokenizers know no torch, and no other kernel.
  add_executable(fuzz_tokenizers ../fuzz/tokenizers.cpp
                 "$<FILTER:$<TARGET_OBJECTS:kernels>,INCLUDE,kernels/text/>")
  add_dependencies(fuzz_tokenizers kernels)
  target_include_directories(fuzz_tokenizers PRIVATE ../../../csrc)
  target_compile_options(fuzz_tokenizers PRIVATE -std=c++17 -O1)
endif()
