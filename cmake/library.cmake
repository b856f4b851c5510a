# librequant, shared and static. Both show only the functions of requant.h, so that nothing inside can clash with
# the host program's own copy of fmt, FlatBuffers or anything else.
include(GNUInstallDirs)

add_library(requant_api OBJECT)
requant_add_layers(requant_api api)
target_include_directories(requant_api PUBLIC include)
target_link_libraries(requant_api PUBLIC requant_core)
target_compile_definitions(requant_api PRIVATE REQUANT_VERSION="${PROJECT_VERSION}" $<$<PLATFORM_ID:Windows>:REQUANT_BUILDING_DLL>)

set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
add_library(requant_shared SHARED $<TARGET_OBJECTS:requant_api>)
target_link_libraries(requant_shared PRIVATE requant_core)
target_link_options(requant_shared PRIVATE $<$<PLATFORM_ID:Linux,Android>:LINKER:--version-script,${exports}>)
set_target_properties(requant_shared PROPERTIES
  EXPORT_NAME requant VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})

add_library(requant::requant ALIAS requant_shared)
set(c_libraries requant_shared)

if(REQUANT_STATIC)
  # An archive has no export list. So everything is first linked into one object, whose other symbols become local.
  # That takes GNU ld, or lld 19.
  set(sealed ${PROJECT_BINARY_DIR}/requant.o)
  add_custom_command(
    OUTPUT ${sealed}
    COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -Wl,--force-group-allocation -o ${sealed}
            $<TARGET_OBJECTS:requant_api> $<TARGET_FILE:requant_core>
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=requant_* ${sealed}
    DEPENDS requant_api $<TARGET_OBJECTS:requant_api> requant_core
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(requant_static STATIC ${sealed})
  set_target_properties(requant_static PROPERTIES LINKER_LANGUAGE CXX)
  # Named, because a C program's linker would not add the C++ runtime by itself.
  set(runtime_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(FILTER runtime_libraries INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
  target_link_libraries(requant_static INTERFACE ${runtime_libraries} -pthread)
  add_library(requant::requant_static ALIAS requant_static)
  list(APPEND c_libraries requant_static)
endif()

foreach(library ${c_libraries})
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME requant
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
