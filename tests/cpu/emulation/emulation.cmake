# Gives cpu_test the two VNNI instruction sets on any x86-64 processor: the product's own loops and wrappers,
# over the immintrin.h in this folder.
if(REQUANT_ALL_ISAS AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(isa avx_vnni avx512_vnni)
    string(REPLACE "_" "-" name ${isa})
    # No wide vector leaves the copy, so their ABI does not matter. `pin` is left empty.
    requant_compile_loops(emulated-${name} ${isa} UNTUNED FLAGS -Wno-psabi -Wno-unused-parameter)
    target_include_directories(requant_emulated_${isa} SYSTEM PRIVATE ${CMAKE_CURRENT_LIST_DIR})
    requant_use_headers(requant_emulated_${isa} simde/x86/avx2.h libsimde-dev)
    target_sources(cpu_test PRIVATE $<TARGET_OBJECTS:requant_emulated_${isa}>)
  endforeach()
  target_compile_definitions(cpu_test PRIVATE REQUANT_WITH_EMULATION)
endif()
