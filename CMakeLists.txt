cmake_minimum_required(VERSION 3.24...4.1)
project(opwheel LANGUAGES CXX)

include(cmake/Companion.cmake)
include(cmake/Compiler.cmake)
include(cmake/Flavor.cmake)
include(cmake/Libtorch.cmake)
include(cmake/OnnxRuntime.cmake)
include(cmake/ShippedSources.cmake)
find_package(Threads REQUIRED)

file(STRINGS python/opwheel/_version.py version_line REGEX "^__version__")
string(REGEX REPLACE ".*\"(.*)\".*" "\\1" OPWHEEL_VERSION "${version_line}")
file(STRINGS csrc/capi/opwheel.h api_line REGEX "^#define OPWHEEL_API_VERSION")
string(REGEX MATCH "[0-9]+" api_version "${api_line}")
file(READ tools/matrix.json matrix)
string(JSON stable_since GET "${matrix}" stable_since)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             python/opwheel/_version.py csrc/capi/opwheel.h tools/matrix.json)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# The host has loaded its own libtorch before it loads us.
set(CMAKE_SKIP_RPATH ON)
include_directories(csrc)
add_compile_definitions(OPWHEEL_BUILDING)
add_compile_options(
  # A fused multiply-add rounds differently, which would tie the decisions of nms and knn to the
  # instruction set, and move them away from upstream's. Only the matrix product has it,
  # and deformable attention, whose upstream has it too.
  ${gcc_style}-ffp-contract=off
  # Integer sums and products wrap, as torch's do.
  ${gcc_style}-fwrapv
  # Vectors wider than a register are passed only between functions of one file.
  -Wno-psabi)

# All that knows no torch is compiled once, for every library.
file(GLOB core_sources CONFIGURE_DEPENDS csrc/ops/*.cpp csrc/capi/*.cpp csrc/binding/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS csrc/kernels/*.cpp)
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS csrc/kernels/*_simd.cpp)
list(REMOVE_ITEM kernel_sources ${simd_sources})
list(FILTER core_sources EXCLUDE REGEX "/build_info\\.cpp$")

# Each file of ops joins the table by its last line: see csrc/ops/table_lines.h. A project that
# includes this one may name further files in more_op_sources.
file(GLOB op_sources CONFIGURE_DEPENDS csrc/ops/*.cpp)
list(APPEND core_sources ${more_op_sources})
set(op_files)
foreach(source ${op_sources} ${more_op_sources})
  file(STRINGS "${source}" line REGEX "^extern constexpr OpFile ")
  if(line MATCHES "OpFile ([a-z0-9_]+)")
    list(APPEND op_files ${CMAKE_MATCH_1})
  endif()
endforeach()
list(JOIN op_files , op_files)
set_source_files_properties(csrc/ops/table.cpp
                            PROPERTIES COMPILE_OPTIONS -DOPWHEEL_OP_FILES=${op_files})

# The flags of each instruction set are the features that kernels/common/cpu.cpp tests for.
set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_compile_definitions(OPWHEEL_X86)
  list(APPEND instruction_sets avx2 avx512)
  set(avx2_flags -mavx2 -mf16c -mfma)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  # These versions have a switch for 512-bit registers, which zig alone leaves off.
  if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang"
     AND CMAKE_CXX_COMPILER_VERSION MATCHES "^(18|19|20)\\.")
    list(APPEND avx512_flags -mevex512)
  endif()
endif()

set_source_files_properties(csrc/kernels/common/matrices_simd.cpp
                            csrc/kernels/vision/deform_attention_simd.cpp
                            PROPERTIES COMPILE_OPTIONS ${gcc_style}-ffp-contract=fast)

# In every build type, so that no helper is left out of line: Note [Instruction sets].
set(optimised ${gcc_style}-O3)
if(MSVC)
  list(PREPEND optimised /O2 /Ob2)
endif()

# The wheel for Linux x86-64 holds all this code once for each pin, and has to stay under 30 MB. So
# what only checks and passes on is compiled for size, but for the one file that checks each element.
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  set(small ${gcc_style}-Os)
  set_source_files_properties(csrc/ops/spline.cpp PROPERTIES COMPILE_OPTIONS ${gcc_style}-O2)
endif()
# GCC also goes less far for the few CPUs without AVX2, and in files that measure no slower for it.
if(small AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND avx2 IN_LIST instruction_sets)
  set(baseline_flags -O2)
  # These CPUs reorder instructions themselves, and in their first order they compress 3% better.
  add_compile_options(-fno-schedule-insns2)
  # A user who builds a missing pin may have Clang, which refuses these.
  set(only_for_gcc -fno-schedule-insns2 -fvect-cost-model=dynamic -fno-tree-loop-vectorize)
  set(bulky ${kernel_sources})
  list(FILTER bulky INCLUDE REGEX "/kernels/(vision/|scatter/|text/|points/(extreme_|grid))")
  set_source_files_properties(
    ${bulky} PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize;-fvect-cost-model=dynamic")
  set(bulky ${simd_sources})
  list(FILTER bulky INCLUDE REGEX "/(edges|generalized_spmm|sampled|softmax)_simd")
  set_source_files_properties(${bulky} PROPERTIES COMPILE_OPTIONS -fno-tree-loop-vectorize)
endif()

add_library(core OBJECT ${core_sources})
target_compile_options(core PRIVATE ${small})
add_library(kernels OBJECT ${kernel_sources})
# Of an inline function that several have, the linker keeps the first.
set(object_libraries kernels core)
foreach(isa ${instruction_sets})
  add_library(simd_${isa} OBJECT ${simd_sources})
  target_compile_definitions(simd_${isa} PRIVATE OPWHEEL_ISA=${isa})
  target_compile_options(simd_${isa} PRIVATE ${optimised} ${${isa}_flags})
  list(APPEND object_libraries simd_${isa})
endforeach()

if(APPLE)
  include(cmake/Apple.cmake)
elseif(WIN32)
  # Imports are bound at load, dllexport names the C API, and binding/symbols.cpp pins the file.
  set(link_options "")
elseif(UNIX)
  set(link_options
    # Bound lazily, a missing symbol would end the process at the first call.
    LINKER:-z,now LINKER:-z,defs
    # torch keeps pointers to our kernels, so the code must stay after dlclose.
    LINKER:-z,nodelete
    LINKER:--as-needed
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
endif()

function(build_info result flavor binding torch abi gradients)
  string(CONCAT info
    "{\"version\":\"${OPWHEEL_VERSION}\",\"api\":${api_version},\"flavor\":\"${flavor}\","
    "\"binding\":\"${binding}\",\"torch\":\"${torch}\",\"abi\":\"${abi}\","
    "\"gradients\":${gradients}")
  if(NOT flavor STREQUAL "cpu")
    string(APPEND info ",${cuda_info}")
  endif()
  set(${result} "${info}}" PARENT_SCOPE)
endfunction()

# The loaders in Python, Java, .NET and CMake choose by the file's name, and all but the last check
# its build info. That alone differs between a pin's libraries.
function(add_op_library target flavor suffix info)
  add_library(${target} SHARED csrc/capi/build_info.cpp)
  set_target_properties(${target} PROPERTIES PREFIX lib OUTPUT_NAME opwheel_${flavor}_${suffix})
  target_link_libraries(${target} PRIVATE ${object_libraries} binding_${suffix} Threads::Threads
                                          ${CMAKE_DL_LIBS})
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -B "${PROJECT_SOURCE_DIR}/tools" build_info "${info}"
    OUTPUT_VARIABLE header COMMAND_ERROR_IS_FATAL ANY)
  file(CONFIGURE OUTPUT ${target}_info/build_info.h CONTENT "${header}")
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${target}_info")
  target_link_options(${target} PRIVATE ${link_options})
  install(TARGETS ${target} LIBRARY DESTINATION opwheel/lib ${ARGN}
                            RUNTIME DESTINATION opwheel/lib ${ARGN})
endfunction()

# Defines binding_<suffix>, and its libraries: <suffix> for cpu, and <flavor>_<suffix> if the CUDA
# flavor serves that torch.
function(add_binding binding suffix torch abi gradients)
  file(GLOB sources CONFIGURE_DEPENDS csrc/binding/${binding}/*.cpp)
  add_library(binding_${suffix} OBJECT ${sources})
  target_compile_options(binding_${suffix} PRIVATE ${small})
  build_info(info cpu ${binding} ${torch} ${abi} ${gradients})
  add_op_library(${suffix} cpu ${suffix} "${info}")

  string(REPLACE "," ";" row "${FLAVOR_PINS}")
  if(cuda_info AND (torch IN_LIST row OR (FLAVOR_STABLE AND torch VERSION_GREATER stable_since)))
    build_info(info ${FLAVOR_NAME} ${binding} ${torch} ${abi} ${gradients})
    add_op_library(${FLAVOR_NAME}_${suffix} ${FLAVOR_NAME} ${suffix} "${info}" COMPONENT flavor)
    add_dependencies(flavor ${FLAVOR_NAME}_${suffix})
  endif()
endfunction()

function(add_libraries_for name option)
  find_libtorch(${name} "${option}")
  if(LIBTORCH_VERSION VERSION_GREATER_EQUAL stable_since AND NOT TARGET stable)
    add_binding(stable stable ${stable_since} new false)
    target_link_libraries(binding_stable PRIVATE ${name}::c)
    string(REPLACE "." ";" floor ${stable_since})
    list(GET floor 0 floor_major)
    list(GET floor 1 floor_minor)
    math(EXPR target_version "(${floor_major} << 56) | (${floor_minor} << 48)" OUTPUT_FORMAT HEXADECIMAL)
    target_compile_definitions(binding_stable PRIVATE TORCH_TARGET_VERSION=${target_version})
  endif()

  if(MINGW)
    # torch's C++ API has MSVC's ABI, which leaves MinGW the stable binding alone.
    if(LIBTORCH_VERSION VERSION_LESS stable_since)
      message(FATAL_ERROR "torch ${LIBTORCH_VERSION} needs a pinned library, and so clang-cl")
    endif()
  elseif(NOT LIBTORCH_FETCHED)
    # A pin for a torch that the user has not chosen would serve nobody.
    set(suffix torch${LIBTORCH_MAJOR}_${LIBTORCH_MINOR})
    if(LIBTORCH_ABI STREQUAL "old")
      string(APPEND suffix _oldabi)
    endif()
    add_binding(pinned ${suffix} ${LIBTORCH_MAJOR}.${LIBTORCH_MINOR} ${LIBTORCH_ABI} true)
    # Most of the time goes into reading torch's headers.
    set_target_properties(binding_${suffix} PROPERTIES UNITY_BUILD ON)
    # For torch's headers: GCC misreads its tuples, and its older lists use std::iterator.
    target_compile_options(binding_${suffix} PRIVATE -Wno-array-bounds -Wno-deprecated-declarations)
    target_link_libraries(binding_${suffix} PRIVATE ${name}::aten)
    target_compile_definitions(binding_${suffix} PRIVATE
      OPWHEEL_TORCH_MAJOR=${LIBTORCH_MAJOR} OPWHEEL_TORCH_MINOR=${LIBTORCH_MINOR})
  endif()
endfunction()

# The target `flavor` builds, and the component `flavor` installs, a CUDA flavor's files alone.
settle_flavor()
set(cuda_info "")
if(NOT FLAVOR_NAME STREQUAL "cpu")
  message(STATUS "${FLAVOR_NAME}, by nvcc ${FLAVOR_NVCC_VERSION}, for ${FLAVOR_ARCHITECTURES}")
  set(cuda_info "\"nvcc\":\"${FLAVOR_NVCC_VERSION}\",\"architectures\":[${FLAVOR_ARCHITECTURES}]")
  add_companion("{\"version\":\"${OPWHEEL_VERSION}\",\"flavor\":\"${FLAVOR_NAME}\",${cuda_info}}"
                "${link_options}")
  add_custom_target(flavor)
endif()

set(OPWHEEL_PINS "$ENV{OPWHEEL_PINS}" CACHE STRING
    "Pins to fetch and build for, as in 2.5-new,2.7. `hosts`: DJL's and TorchSharp's. `all`: the flavor's.")
if(OPWHEEL_PINS)
  string(JSON host_pins GET "${matrix}" host_pins)
  string(REPLACE hosts "${host_pins}" pins "${OPWHEEL_PINS}")
  string(REPLACE all "${FLAVOR_PINS}" pins "${pins}")
  string(REGEX MATCHALL "[^][\", ;\n\t]+" pins "${pins}")
  list(REMOVE_DUPLICATES pins)
  foreach(pin ${pins})
    add_libraries_for(libtorch_${pin} "--pin=${pin}")
  endforeach()
else()
  add_libraries_for(libtorch "--folder=${OPWHEEL_LIBTORCH}")
endif()

if(cuda_info)
  get_target_property(flavor_libraries flavor MANUALLY_ADDED_DEPENDENCIES)
  if(NOT flavor_libraries)
    message(FATAL_ERROR "${FLAVOR_NAME} serves no torch of this build. Its pins are ${FLAVOR_PINS}.")
  endif()
  add_dependencies(flavor companion)
endif()

add_onnxruntime_library("${object_libraries}" "${link_options}" "${small}")

build_info(pinned_info cpu pinned <torch> <abi> true)
ship_sources("${object_libraries}" "${link_options}" "${pinned_info}" "${only_for_gcc}")
install(FILES tools/matrix.json DESTINATION opwheel)
install(FILES csrc/capi/opwheel.h DESTINATION opwheel/include)

include(CMakePackageConfigHelpers)
configure_file(cmake/opwheelConfig.cmake.in opwheelConfig.cmake @ONLY)
write_basic_package_version_file(opwheelConfigVersion.cmake VERSION ${OPWHEEL_VERSION}
                                 COMPATIBILITY AnyNewerVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/opwheelConfig.cmake"
              "${CMAKE_CURRENT_BINARY_DIR}/opwheelConfigVersion.cmake" DESTINATION opwheel/cmake)
