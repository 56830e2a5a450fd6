# Puts the C++ sources in the wheel, with a recipe from which python/opwheel/_build/own_library.py
# builds a pinned library without CMake. The recipe is read off the targets, so the two builds agree.

# In the recipe, <source> stands for the folder of the sources.
function(_json_list result)
  list(TRANSFORM ARGN REPLACE "^LINKER:" "-Wl,")
  string(REPLACE "${PROJECT_SOURCE_DIR}" "<source>" items "${ARGN}")
  list(TRANSFORM items REPLACE "^(.+)$" "\"\\1\"")
  list(JOIN items ", " items)
  set(${result} "[${items}]" PARENT_SCOPE)
endfunction()

function(ship_sources object_libraries link_options build_info only_for_gcc)
  get_directory_property(options COMPILE_OPTIONS)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  list(TRANSFORM definitions PREPEND -D)
  # What CMake adds by itself, for the variables that we set.
  set(implied -std=c++${CMAKE_CXX_STANDARD} -O3 -DNDEBUG -fPIC -fvisibility=hidden
              -fvisibility-inlines-hidden "-I${PROJECT_SOURCE_DIR}/csrc")

  set(units)
  foreach(target ${object_libraries})
    get_property(sources TARGET ${target} PROPERTY SOURCES)
    get_property(target_options TARGET ${target} PROPERTY COMPILE_OPTIONS)
    get_property(target_definitions TARGET ${target} PROPERTY COMPILE_DEFINITIONS)
    list(TRANSFORM target_definitions PREPEND -D)
    foreach(source ${sources})
      get_property(source_options SOURCE "${source}" PROPERTY COMPILE_OPTIONS)
      _json_list(unit ${target_options} ${target_definitions} ${source_options} "${source}")
      list(APPEND units "${unit}")
    endforeach()
  endforeach()
  list(JOIN units ",\n  " units)

  _json_list(flags ${implied} ${definitions})
  _json_list(binding_flags ${options})
  _json_list(link_flags ${link_options})
  _json_list(gcc_flags ${only_for_gcc})
  file(CONFIGURE OUTPUT recipe.json @ONLY CONTENT [[
{"build_info": @build_info@,
 "flags": @flags@,
 "binding_flags": @binding_flags@,
 "link_flags": @link_flags@,
 "only_for_gcc": @gcc_flags@,
 "units_without_torch": [
  @units@]}
]])
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/recipe.json" DESTINATION opwheel/source)
  install(FILES cmake/exports.map DESTINATION opwheel/source/cmake)
  install(DIRECTORY csrc DESTINATION opwheel/source PATTERN stable EXCLUDE
          PATTERN onnxruntime EXCLUDE)
endfunction()
