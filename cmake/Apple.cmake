# What differs on macOS. Sets link_options.
#
# The libraries need @rpath/libtorch_cpu.dylib and @rpath/libc10.dylib, and have no run path. Those
# are the install names of torch's files, and dyld takes a loaded file that has such a name before
# it searches, wherever the host loaded it from.

if(CMAKE_OSX_ARCHITECTURES AND NOT CMAKE_OSX_ARCHITECTURES STREQUAL CMAKE_SYSTEM_PROCESSOR)
  message(FATAL_ERROR "The instruction sets and libtorch are chosen for ${CMAKE_SYSTEM_PROCESSOR}, "
                      "but the build is for ${CMAKE_OSX_ARCHITECTURES}. Build on such a machine.")
endif()

set(CMAKE_INSTALL_NAME_DIR @rpath)
# So that installing has no cause to rewrite a signed file.
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)

# A missing symbol fails the link by default. There is no -z nodelete, but dyld never unloads a
# file that has thread-local variables, as ours do.
set(link_options
  # Bound lazily, a missing symbol would end the process at the first call. This format has no
  # lazy binding. macOS 11 reads it, but the linker takes it unasked only for later ones.
  LINKER:-fixup_chains
  LINKER:-dead_strip
  "LINKER:-exported_symbol,_opwheel_*")
