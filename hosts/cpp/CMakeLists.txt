cmake_minimum_required(VERSION 3.24...4.1)
project(opwheel_cpp_host LANGUAGES CXX)

include(../../cmake/Compiler.cmake)
include(../../cmake/Libtorch.cmake)
find_libtorch(libtorch "--folder=${OPWHEEL_LIBTORCH}")

add_executable(run_model package.cpp run_model.cpp shared_library.cpp)
target_include_directories(run_model PRIVATE ../../csrc/capi)
target_link_libraries(run_model PRIVATE libtorch::aten ${CMAKE_DL_LIBS})
if(UNIX AND NOT APPLE)
  # libtorch finds its own dependencies at run time, which may be newer than the linker's.
  target_link_options(run_model PRIVATE LINKER:--allow-shlib-undefined)
endif()
