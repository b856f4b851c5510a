# The kernels, compiled once for each instruction set. src/kernels/dispatch.cc picks one at run time.
file(GLOB kernel_loops CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/loops/*.cc)

# `name` is what --isa takes, `simd` the header in src/kernels/simd, and the rest are compiler flags.
function(requant_add_isa name simd)
  string(MAKE_C_IDENTIFIER ${name} isa)
  add_library(requant_${isa} OBJECT ${kernel_loops})
  target_include_directories(requant_${isa} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(requant_${isa} PRIVATE
    REQUANT_ISA=${isa} REQUANT_ISA_NAME="${name}" REQUANT_SIMD="kernels/simd/${simd}.h")
  # Nothing reads errno or the floating-point flags, and saying so lets loops over floats be vectorized.
  target_compile_options(requant_${isa} PRIVATE -O3 -fno-math-errno -fno-trapping-math ${ARGN})
  set_target_properties(requant_${isa} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  target_sources(requant_core PRIVATE $<TARGET_OBJECTS:requant_${isa}>)
endfunction()

target_sources(requant_core PRIVATE ${PROJECT_SOURCE_DIR}/src/kernels/dispatch.cc)
requant_add_isa(scalar scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  requant_add_isa(avx2 avx2 -mavx2 -mfma)
endif()
