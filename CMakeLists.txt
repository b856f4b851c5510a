cmake_minimum_required(VERSION 3.22)
project(requant VERSION 0.1.0 DESCRIPTION "A compiler and runtime for quantized neural networks" LANGUAGES C CXX)

option(REQUANT_CLI "Build the requant command" ON)
option(REQUANT_TESTS "Build the tests" OFF)
option(REQUANT_WERROR "Treat warnings as errors" OFF)

include(cmake/compiler.cmake)
include(cmake/core.cmake)
include(cmake/tools.cmake)

if(REQUANT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
