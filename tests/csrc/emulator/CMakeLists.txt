# The stable library, with the CUDA kernels compiled for the host. Linux x86-64 and GCC 12 or later.
cmake_minimum_required(VERSION 3.24...4.1)
project(opwheel_emulator LANGUAGES CXX)

cmake_path(SET root NORMALIZE "${PROJECT_SOURCE_DIR}/../../..")
include("${root}/cmake/Compiler.cmake")
include("${root}/cmake/Libtorch.cmake")
add_subdirectory("${root}" opwheel EXCLUDE_FROM_ALL)
get_directory_property(version DIRECTORY "${root}" DEFINITION OPWHEEL_VERSION)
find_libtorch(torch "--folder=${OPWHEEL_LIBTORCH}")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_library(emulator SHARED memory.cpp runtime.cpp threads.cpp)
target_include_directories(emulator PUBLIC include)

add_library(emulator_device SHARED torch_device.cpp)
target_link_libraries(emulator_device PRIVATE emulator torch::aten)

# The two instrumentations cannot be combined.
option(OPWHEEL_FIND_RACES "Look for data races, in place of bad addresses" OFF)
add_library(as_device_code INTERFACE)
target_include_directories(as_device_code INTERFACE "${root}/csrc")
target_link_libraries(as_device_code INTERFACE emulator)
target_compile_options(as_device_code INTERFACE
  -O1 -g1 -fPIC -ffp-contract=off -fwrapv -fno-strict-aliasing -fvisibility=hidden)
if(OPWHEEL_FIND_RACES)
  add_library(races OBJECT races.cpp)
  target_link_libraries(as_device_code INTERFACE $<TARGET_OBJECTS:races>)
  target_compile_options(races PRIVATE -fvisibility=hidden)
  target_compile_options(as_device_code INTERFACE
    -fsanitize=thread --param=tsan-instrument-func-entry-exit=0)
else()
  set(sanitize -fsanitize=address,alignment,bounds,integer-divide-by-zero,shift-exponent)
  target_compile_options(as_device_code INTERFACE ${sanitize} -fno-sanitize-recover=all)
  target_link_options(as_device_code INTERFACE ${sanitize})
endif()

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS "${root}/csrc/kernels/*.cu")
set_source_files_properties(${kernel_sources} planted_faults.cu PROPERTIES LANGUAGE CXX)
add_library(opwheel_emulated_kernels SHARED ${kernel_sources} "${root}/csrc/kernels/common/dtype.cpp")
target_link_libraries(opwheel_emulated_kernels PRIVATE as_device_code)
target_compile_definitions(opwheel_emulated_kernels PRIVATE OPWHEEL_VERSION="${version}")
target_link_options(opwheel_emulated_kernels PRIVATE LINKER:-z,defs)
add_executable(planted_faults planted_faults.cu)
target_link_libraries(planted_faults PRIVATE as_device_code)

# The shim knows no emulated flavor, so to it this is the cpu library.
get_directory_property(api DIRECTORY "${root}" DEFINITION api_version)
file(CONFIGURE OUTPUT info/build_info.h @ONLY CONTENT [[
#define OPWHEEL_BUILD_INFO \
  R"({"version":"@version@","api":@api@,"flavor":"cpu","binding":"stable","torch":"2.10",)" \
  R"("abi":"new","gradients":false})"
#define OPWHEEL_VERSION "@version@"
#define OPWHEEL_FLAVOR "emulated"
#define OPWHEEL_CUDA_EXTRAS
]])
file(GLOB binding_sources CONFIGURE_DEPENDS "${root}/csrc/binding/stable/*.cpp")
add_library(opwheel_emulated SHARED binding.cpp ${binding_sources} "${root}/csrc/capi/build_info.cpp"
  "$<FILTER:$<TARGET_OBJECTS:core>,EXCLUDE,binding/cuda\\.cpp>")
add_dependencies(opwheel_emulated core)
target_include_directories(opwheel_emulated PRIVATE "${root}/csrc" "${PROJECT_BINARY_DIR}/info")
target_compile_definitions(opwheel_emulated PRIVATE OPWHEEL_BUILDING TORCH_TARGET_VERSION=0x20a000000000000)
target_link_libraries(opwheel_emulated PRIVATE emulator torch::c kernels
                      simd_baseline simd_avx2 simd_avx512)
target_link_options(opwheel_emulated PRIVATE
  LINKER:-z,defs "LINKER:--version-script=${root}/cmake/exports.map")
