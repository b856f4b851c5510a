# The kernels, compiled once for each instruction set. src/kernels/dispatch.cc picks one at run time.
option(REQUANT_ALL_ISAS "Build the kernels for every instruction set, even those that this machine lacks" ON)
include(CheckCXXSymbolExists)
file(GLOB kernel_loops CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/loops/*.cc)

# One copy of the loops as the object library requant_<name>, over the header `simd` in src/kernels/simd.
# An UNTUNED copy, like any under a sanitizer, is slow to run and quick to compile.
function(requant_compile_loops name simd)
  cmake_parse_arguments(PARSE_ARGV 2 copy UNTUNED "" FLAGS)
  string(MAKE_C_IDENTIFIER ${name} isa)
  add_library(requant_${isa} OBJECT ${kernel_loops})
  target_include_directories(requant_${isa} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(requant_${isa} PRIVATE
    REQUANT_ISA=${isa} REQUANT_ISA_NAME="${name}" REQUANT_SIMD="kernels/simd/${simd}.h")
  if(copy_UNTUNED OR CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
    target_compile_options(requant_${isa} PRIVATE -DREQUANT_UNTUNED -O1)
  else()
    target_compile_options(requant_${isa} PRIVATE -O3)
  endif()
  # Nothing reads errno or the floating-point flags, and saying so lets loops over floats be vectorized.
  target_compile_options(requant_${isa} PRIVATE -fno-math-errno -fno-trapping-math ${copy_FLAGS})
  # GCC would copy a function's tail for each way through a clamp, and then have to blend the copies' results.
  target_compile_options(requant_${isa} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-thread-jumps>)
  # It would also move each operation next to its only use, which undoes the interleaving of independent chains.
  target_compile_options(requant_${isa} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter>)
  set_target_properties(requant_${isa} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# `name` is what --isa takes. The compiler defines the macro after NEEDS for a processor that can run it.
function(requant_add_isa name)
  cmake_parse_arguments(PARSE_ARGV 1 set "" NEEDS FLAGS)
  string(MAKE_C_IDENTIFIER ${name} isa)
  string(TOUPPER ${isa} upper)
  if(set_NEEDS AND NOT REQUANT_ALL_ISAS)
    set(CMAKE_REQUIRED_FLAGS -march=native)
    check_cxx_symbol_exists(${set_NEEDS} "" REQUANT_MACHINE_HAS_${upper})
    if(NOT REQUANT_MACHINE_HAS_${upper})
      return()
    endif()
  endif()
  requant_compile_loops(${name} ${isa} FLAGS ${set_FLAGS})
  target_sources(requant_core PRIVATE $<TARGET_OBJECTS:requant_${isa}>)
  set_property(SOURCE ${dispatch} APPEND PROPERTY COMPILE_DEFINITIONS REQUANT_WITH_${upper})
endfunction()

set(dispatch ${PROJECT_SOURCE_DIR}/src/kernels/dispatch.cc)
target_sources(requant_core PRIVATE ${dispatch})
requant_add_isa(scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  requant_add_isa(avx2 NEEDS __AVX2__ FLAGS -mavx2 -mfma -mf16c)
  requant_add_isa(avx-vnni NEEDS __AVXVNNI__ FLAGS -mavx2 -mfma -mf16c -mavxvnni)
  requant_add_isa(avx512-vnni NEEDS __AVX512VNNI__
    FLAGS -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Here GCC schedules before it allocates registers, and so hoists loads until a tile's sums spill.
  set(in_order $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  requant_add_isa(neon FLAGS ${in_order})
  # Every Apple processor has dot products.
  set(with_dot $<$<NOT:$<PLATFORM_ID:Darwin>>:-march=armv8.2-a+dotprod>)
  requant_add_isa(neon-dot NEEDS __ARM_FEATURE_DOTPROD FLAGS ${with_dot} ${in_order})
  if(CMAKE_SYSTEM_NAME MATCHES "Linux|Android")
    requant_add_isa(neon-i8mm NEEDS __ARM_FEATURE_MATMUL_INT8 FLAGS -march=armv8.2-a+dotprod+i8mm ${in_order})
  endif()
endif()
