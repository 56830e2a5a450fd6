# Compiler settings for the library and the C++ host.

option(OPWHEEL_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  if(MSVC)
    set(advice ". In a Visual Studio x64 prompt, set CXX to clang-cl and CMAKE_GENERATOR to Ninja.")
  endif()
  message(FATAL_ERROR "opwheel needs GCC or Clang, for their vector extensions; "
                      "found ${CMAKE_CXX_COMPILER_ID}${advice}")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${OPWHEEL_WERROR})

# ${gcc_style} goes in front of each flag that is spelled as for GCC.
if(MSVC)
  set(gcc_style /clang:)
  add_compile_options(
    # clang-cl's name for -Wall -Wextra. Its own -Wall means every warning.
    /W4
    /EHsc /bigobj
    # Templates are parsed where they stand, as on other systems.
    /Zc:twoPhase)
else()
  set(gcc_style "")
  add_compile_options(-Wall -Wextra)
endif()
if(WIN32)
  # torch's runtime, in every build type: the debug one has another heap and other layouts.
  set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreadedDLL)
  add_compile_definitions(
    NOMINMAX WIN32_LEAN_AND_MEAN _CRT_SECURE_NO_WARNINGS _CRT_NONSTDC_NO_WARNINGS
    # Else a std::mutex crashes under an older msvcp140.dll, such as a JDK brings along.
    _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE}")
endif()
