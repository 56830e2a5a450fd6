# The libraries for this torch, with the ops of probe.cpp in their table.
cmake_minimum_required(VERSION 3.24...4.1)
project(opwheel_probe LANGUAGES CXX)

include(../../../cmake/Compiler.cmake)
set(more_op_sources "${PROJECT_SOURCE_DIR}/probe.cpp")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_subdirectory(../../.. opwheel)
set_target_properties(onnxruntime_ops PROPERTIES EXCLUDE_FROM_ALL ON)
