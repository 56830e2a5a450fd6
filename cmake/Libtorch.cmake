# Finds the libtorch to build against, by way of tools/libtorch.py. torch's own CMake package is
# not used: for a CUDA build it demands a CUDA toolkit and links the CUDA libraries.
#
# Sets LIBTORCH_{VERSION,MAJOR,MINOR,ABI,FETCHED,LIBRARY_DIR} and defines two targets:
#   libtorch::c      the headers and the two core libraries
#   libtorch::aten   the same, with what the C++ API needs besides

set(OPWHEEL_LIBTORCH "" CACHE PATH "A libtorch folder. The environment variable works too.")
find_package(Python 3.9 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -B "${CMAKE_CURRENT_LIST_DIR}/../tools/libtorch.py"
          "--folder=${OPWHEEL_LIBTORCH}"
  OUTPUT_VARIABLE found
  COMMAND_ERROR_IS_FATAL ANY)
foreach(key version major minor abi fetched include_dir library_dir)
  string(TOUPPER "LIBTORCH_${key}" variable)
  string(JSON ${variable} GET "${found}" ${key})
endforeach()
message(STATUS "libtorch ${LIBTORCH_VERSION}, ${LIBTORCH_ABI} C++ ABI: ${LIBTORCH_LIBRARY_DIR}")

add_library(libtorch::c INTERFACE IMPORTED)
target_include_directories(libtorch::c INTERFACE "${LIBTORCH_INCLUDE_DIR}")
foreach(name torch_cpu c10)
  find_library(${name}_file ${name} PATHS "${LIBTORCH_LIBRARY_DIR}" NO_DEFAULT_PATH NO_CACHE REQUIRED)
  target_link_libraries(libtorch::c INTERFACE "${${name}_file}")
endforeach()

add_library(libtorch::aten INTERFACE IMPORTED)
target_link_libraries(libtorch::aten INTERFACE libtorch::c)
target_include_directories(libtorch::aten INTERFACE "${LIBTORCH_INCLUDE_DIR}/torch/csrc/api/include")
if(LIBTORCH_ABI STREQUAL "old")
  target_compile_definitions(libtorch::aten INTERFACE _GLIBCXX_USE_CXX11_ABI=0)
endif()
if(LIBTORCH_VERSION VERSION_GREATER_EQUAL 2.13)
  target_compile_features(libtorch::aten INTERFACE cxx_std_20)
endif()
