cmake_minimum_required(VERSION 3.24...4.1)
project(stand_in LANGUAGES CXX)

include(../../../../cmake/Compiler.cmake)
include(../../../../cmake/Libtorch.cmake)
find_libtorch(libtorch "--folder=${OPWHEEL_LIBTORCH}")

add_library(stand_in SHARED stand_in.cpp)
target_link_libraries(stand_in PRIVATE libtorch::aten)
