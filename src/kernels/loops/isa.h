// What every file in this folder starts from. The build defines REQUANT_ISA, the namespace of this copy, and
// REQUANT_SIMD, the header with its wrappers.
//
// Call no inline function from outside that namespace unless it is always inlined. The linker keeps one copy
// of any other, and might hand this instruction set's copy to a processor that lacks it.
#pragma once

#include "kernels/kernels.h"
#include REQUANT_SIMD

namespace rq::kernels::REQUANT_ISA {

#define REQUANT_DECLARE(name, ...) void name(__VA_ARGS__);
REQUANT_KERNELS(REQUANT_DECLARE)
#undef REQUANT_DECLARE

inline constexpr int panel_columns = tile_vectors * lanes;
inline constexpr int float_tile_vectors = 2;

}  // namespace rq::kernels::REQUANT_ISA
