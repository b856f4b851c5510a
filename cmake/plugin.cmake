# The execution provider that ONNX Runtime loads as a plugin. It needs ONNX Runtime's headers, and not its library.
find_path(REQUANT_ONNXRUNTIME_INCLUDE onnxruntime_ep_c_api.h REQUIRED NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
  PATHS ${REQUANT_ONNXRUNTIME} PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session)

add_library(requant_onnxruntime MODULE)
requant_add_layers(requant_onnxruntime plugin)
target_include_directories(requant_onnxruntime SYSTEM PRIVATE ${REQUANT_ONNXRUNTIME_INCLUDE})
target_link_libraries(requant_onnxruntime PRIVATE requant_core)
target_compile_definitions(requant_onnxruntime PRIVATE REQUANT_VERSION="${PROJECT_VERSION}")
target_link_options(requant_onnxruntime PRIVATE
  $<$<PLATFORM_ID:Linux,Android>:LINKER:--version-script,${CMAKE_CURRENT_LIST_DIR}/plugin_exports.map>)
set_target_properties(requant_onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(REQUANT_PYTHON)
  add_custom_command(TARGET requant_onnxruntime POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:requant_onnxruntime> ${PROJECT_BINARY_DIR}/python/requant)
endif()
if(SKBUILD)
  install(TARGETS requant_onnxruntime LIBRARY DESTINATION requant)
elseif(REQUANT_LIBRARY)
  install(TARGETS requant_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
