# The op library for ONNX Runtime: the same ops and kernels, on a binding that needs no torch.

# It takes the options of the other libraries, but for their list of exports.
function(add_onnxruntime_library object_libraries link_options compile_options)
  file(GLOB sources CONFIGURE_DEPENDS csrc/binding/onnxruntime/*.cpp csrc/capi/onnxruntime/*.cpp)
  add_library(onnxruntime_ops SHARED ${sources})
  set_target_properties(onnxruntime_ops PROPERTIES PREFIX lib OUTPUT_NAME opwheel_cpu_onnxruntime)
  target_compile_definitions(onnxruntime_ops PRIVATE OPWHEEL_VERSION="${OPWHEEL_VERSION}")
  list(FILTER sources EXCLUDE REGEX "/copy\\.cpp$")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${compile_options}")
  foreach(objects ${object_libraries})
    target_sources(onnxruntime_ops PRIVATE
                   "$<FILTER:$<TARGET_OBJECTS:${objects}>,EXCLUDE,csrc/(capi|kernels/text)/[^/]*$>")
    add_dependencies(onnxruntime_ops ${objects})
  endforeach()
  target_link_libraries(onnxruntime_ops PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

  list(TRANSFORM link_options REPLACE "/exports\\.map$" /onnxruntime_exports.map)
  list(TRANSFORM link_options REPLACE ",_opwheel_\\*$" ,_RegisterCustomOps)
  target_link_options(onnxruntime_ops PRIVATE ${link_options})
  install(TARGETS onnxruntime_ops LIBRARY DESTINATION opwheel/lib RUNTIME DESTINATION opwheel/lib)
endfunction()
