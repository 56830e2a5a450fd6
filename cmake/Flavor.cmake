# Settles the flavor, by way of tools/flavor.py. Sets FLAVOR_{NAME,PINS}, and for a CUDA flavor
# FLAVOR_{STABLE,HOME,NVCC,NVCC_VERSION,HOST_COMPILER,ARCHITECTURES}. Lists have commas.

set(OPWHEEL_FLAVOR "$ENV{OPWHEEL_FLAVOR}" CACHE STRING
    "A CUDA flavor to build beside cpu, as in cu118. `auto` takes the toolkit's.")
set(OPWHEEL_CUDA_ARCHITECTURES "$ENV{OPWHEEL_CUDA_ARCHITECTURES}" CACHE STRING
    "As in 80,90. `native` names this machine's GPUs, and `all`, the default, the flavor's own.")
set(OPWHEEL_CUDA_HOME "" CACHE PATH "A CUDA toolkit. By default CUDA_HOME, or nvcc's on PATH.")

function(settle_flavor)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -B "${PROJECT_SOURCE_DIR}/tools" flavor
            "--flavor=${OPWHEEL_FLAVOR}" "--cuda-home=${OPWHEEL_CUDA_HOME}"
            "--architectures=${OPWHEEL_CUDA_ARCHITECTURES}" "--platform=${OPWHEEL_PLATFORM}"
    OUTPUT_VARIABLE found
    COMMAND_ERROR_IS_FATAL ANY)
  string(JSON count LENGTH "${found}")
  math(EXPR last "${count} - 1")
  foreach(at RANGE ${last})
    string(JSON key MEMBER "${found}" ${at})
    string(JSON value GET "${found}" ${key})
    string(TOUPPER "FLAVOR_${key}" variable)
    set(${variable} "${value}" PARENT_SCOPE)
  endforeach()
endfunction()
