# A CUDA flavor's companion: the one file that has its device code and its CUDA runtime.
#
# nvcc runs as a custom command, and not as CMake's CUDA language, which ties a build folder to one
# toolkit. So the flavors can take turns in one folder, and share all that is not CUDA.

function(_nvcc_flags result)
  set(flags
    -std=c++17 -O3 -DNDEBUG -DOPWHEEL_BUILDING "-I${PROJECT_SOURCE_DIR}/csrc"
    "-DOPWHEEL_VERSION=\"${OPWHEEL_VERSION}\""
    # Rounds as the CPU kernels do.
    -fmad=false
    # The arithmetic that is shared with them calls the standard library's constexpr functions.
    --expt-relaxed-constexpr
    -Xfatbin=-compress-all
    # For tools/check_spills.py.
    -Xptxas=-v
    # torch still supports them.
    -Wno-deprecated-gpu-targets
    # Else a call of host code from a kernel compiles, to nothing.
    --Werror=cross-execution-space-call)
  if(WIN32)
    # nvcc takes no host compiler but cl, which it finds on PATH.
    set(host_flags /MD /EHsc /bigobj)
    # Else it runs vcvars64.bat again, and loses the toolset that was chosen for it.
    list(APPEND flags --use-local-env)
  else()
    set(host_flags -fPIC -fvisibility=hidden -fwrapv -ffp-contract=off -Wall -Wextra)
    if(OPWHEEL_WERROR)
      list(APPEND host_flags -Werror)
    endif()
    if(NOT FLAVOR_HOST_COMPILER)
      set(FLAVOR_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
    endif()
  endif()
  if(OPWHEEL_WERROR)
    list(APPEND flags --Werror=all-warnings)
  endif()
  if(FLAVOR_NVCC_VERSION VERSION_LESS 12)
    # It takes a variable that a template uses only inside braces for unused.
    list(APPEND flags -Xcudafe=--diag_suppress=177)
  endif()
  if(FLAVOR_HOST_COMPILER)
    list(APPEND flags -ccbin "${FLAVOR_HOST_COMPILER}")
  endif()
  list(TRANSFORM host_flags PREPEND -Xcompiler=)

  string(REPLACE "," ";" architectures "${FLAVOR_ARCHITECTURES}")
  foreach(architecture ${architectures})
    list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  # From this the driver compiles for any later GPU.
  list(GET architectures -1 newest)
  list(APPEND flags -gencode=arch=compute_${newest},code=compute_${newest})
  set(${result} ${flags} ${host_flags} PARENT_SCOPE)
endfunction()

# Defines the target `companion`. Its objects lie in <flavor>/, where objects.txt lists them.
function(add_companion info link_options)
  _nvcc_flags(flags)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${FLAVOR_NAME}")
  set(kernels "${PROJECT_SOURCE_DIR}/csrc/kernels")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${kernels}" "${kernels}/*.cu")
  set(objects)
  foreach(source ${sources})
    set(object "${folder}/${source}${CMAKE_CXX_OUTPUT_EXTENSION}")
    add_custom_command(
      OUTPUT "${object}" "${object}.ptxas"
      COMMAND "${Python_EXECUTABLE}" -B "${PROJECT_SOURCE_DIR}/tools/run_nvcc.py" "${object}.ptxas"
              ${CMAKE_CXX_COMPILER_LAUNCHER} "${FLAVOR_NVCC}" ${flags} -MD -MF "${object}.d"
              -c "${kernels}/${source}" -o "${object}"
      DEPENDS "${kernels}/${source}" "${FLAVOR_NVCC}"
      DEPFILE "${object}.d"
      COMMENT "Building CUDA object ${FLAVOR_NAME}/${source}"
      VERBATIM)
    list(APPEND objects "${object}")
  endforeach()

  configure_file("${PROJECT_SOURCE_DIR}/cmake/companion_info.cpp.in" "${folder}/info.cpp" @ONLY)
  add_library(companion_host_code OBJECT "${kernels}/common/dtype.cpp")
  list(APPEND objects $<TARGET_OBJECTS:companion_host_code>)
  file(GENERATE OUTPUT "${folder}/objects.txt" CONTENT "\"$<JOIN:${objects},\"\n\">\"\n")

  # Static, since hosts rename their runtime, or have none.
  file(GLOB targets "${FLAVOR_HOME}/targets/*")
  find_library(cudart cudart_static PATHS "${FLAVOR_HOME}" ${targets}
               PATH_SUFFIXES lib64 lib lib/x64 lib/${CMAKE_LIBRARY_ARCHITECTURE}
               NO_DEFAULT_PATH NO_CACHE REQUIRED)
  add_library(companion MODULE "${folder}/info.cpp" ${objects})
  set_target_properties(companion PROPERTIES PREFIX lib OUTPUT_NAME opwheel_${FLAVOR_NAME}_kernels)
  target_link_libraries(companion PRIVATE "${cudart}" Threads::Threads ${CMAKE_DL_LIBS}
                                          $<$<PLATFORM_ID:Linux>:rt>)
  list(TRANSFORM link_options REPLACE "/exports\\.map$" "/companion_exports.map")
  if(MSVC)
    # cudart_static asks for the static C runtime, and a file must have only one.
    list(APPEND link_options /NODEFAULTLIB:libcmt.lib)
  endif()
  target_link_options(companion PRIVATE ${link_options})
  install(TARGETS companion LIBRARY DESTINATION opwheel/lib COMPONENT flavor)
endfunction()
