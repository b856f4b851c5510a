# One test program for each folder here, named like the layer that it tests.
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(requant_test_support OBJECT ${support})
target_include_directories(requant_test_support PUBLIC .)
target_link_libraries(requant_test_support PUBLIC requant_core GTest::gmock GTest::gtest rapidcheck)

file(GLOB_RECURSE tests RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *_test.cc)
list(TRANSFORM tests REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder ${folders})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE requant_test_support)
  if(folder MATCHES "^(data|tools)$")
    target_link_libraries(${folder}_test PRIVATE requant_tools)
  endif()
  set_target_properties(${folder}_test PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  # Test bodies are large and run once, so optimizing them costs more than it saves.
  target_compile_options(${folder}_test PRIVATE -O0)
  add_test(NAME ${folder} COMMAND ${folder}_test)
endforeach()
