# Finds a libtorch to build against, by way of tools/libtorch.py. torch's own CMake package is not
# used: for a CUDA build it demands a CUDA toolkit and links the CUDA libraries.

set(OPWHEEL_LIBTORCH "" CACHE PATH "A libtorch folder. The environment variable works too.")
set(OPWHEEL_PLATFORM "" CACHE STRING
    "For a cross build, the platform whose pins to fetch, as matrix.json spells it.")
find_package(Python 3.9 REQUIRED COMPONENTS Interpreter)

# `option` is one of tools/libtorch.py's. Sets LIBTORCH_{VERSION,MAJOR,MINOR,ABI,FETCHED,LIBRARY_DIR}
# and defines two targets:
#   NAME::c      the headers and the two core libraries
#   NAME::aten   the same, with what the C++ API needs besides
function(find_libtorch name option)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -B "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../tools" libtorch
            "--platform=${OPWHEEL_PLATFORM}" "${option}"
    OUTPUT_VARIABLE found
    COMMAND_ERROR_IS_FATAL ANY)
  foreach(key version major minor abi fetched include_dir library_dir)
    string(TOUPPER "LIBTORCH_${key}" variable)
    string(JSON ${variable} GET "${found}" ${key})
    set(${variable} "${${variable}}" PARENT_SCOPE)
  endforeach()
  message(STATUS "libtorch ${LIBTORCH_VERSION}, ${LIBTORCH_ABI} C++ ABI: ${LIBTORCH_LIBRARY_DIR}")

  add_library(${name}::c INTERFACE IMPORTED)
  target_include_directories(${name}::c INTERFACE "${LIBTORCH_INCLUDE_DIR}")
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # First, since libtorch exports stray pieces of it, and another build of libtorch need not.
    target_link_libraries(${name}::c INTERFACE stdc++)
  endif()
  foreach(part torch_cpu c10)
    find_library(${part}_file ${part} PATHS "${LIBTORCH_LIBRARY_DIR}" NO_DEFAULT_PATH NO_CACHE REQUIRED)
    target_link_libraries(${name}::c INTERFACE "${${part}_file}")
  endforeach()

  add_library(${name}::aten INTERFACE IMPORTED)
  target_link_libraries(${name}::aten INTERFACE ${name}::c)
  target_include_directories(${name}::aten INTERFACE "${LIBTORCH_INCLUDE_DIR}/torch/csrc/api/include")
  if(LIBTORCH_ABI STREQUAL "old")
    target_compile_definitions(${name}::aten INTERFACE _GLIBCXX_USE_CXX11_ABI=0)
  endif()
  if(LIBTORCH_VERSION VERSION_GREATER_EQUAL 2.13)
    target_compile_features(${name}::aten INTERFACE cxx_std_20)
  endif()
endfunction()
