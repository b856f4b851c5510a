// Elementwise steps that see their operands a short block at a time, dense and already broadcast.
#pragma once

#include <array>

#include "backends/cpu/site.h"

namespace rq::cpu {

/// A few blocks of 64-bit values fit in the first-level cache, and on the stack.
inline constexpr int64_t block_elements = 512;
template <class T>
using ElementBlock = std::array<T, block_elements>;

using BlockOperands = std::array<const uint8_t*, 3>;
using BlockFunction = std::function<void(const BlockOperands&, uint8_t* out, int64_t count)>;

/// For a node with up to three operands, which all broadcast to its result. `broadcast_step` saves the
/// copies, but needs a kernel that takes two operands in rows.
Step block_step(std::string kernel, const Site& site, double cycles_per_element, BlockFunction compute);

}  // namespace rq::cpu
