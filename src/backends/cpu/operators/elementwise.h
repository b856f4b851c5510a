// Three ways to build an elementwise kernel. `cycles_per_element` is a rough cost, used for threading.
#pragma once

#include <array>

#include "backends/cpu/kernel_context.h"

namespace rq::cpu {

inline bool combines_bytes(const KernelContext& context) {
  return context.maps(DType::u8, DType::u8) && context.dtype(1) == DType::u8;
}

/// A few blocks of 64-bit values fit in the first-level cache, and on the stack.
inline constexpr int64_t block_elements = 512;
template <class T>
using ElementBlock = std::array<T, block_elements>;

using BlockOperands = std::array<const uint8_t*, 16>;
using BlockFunction = std::function<void(const BlockOperands&, uint8_t* out, int64_t count)>;

/// Calls `compute` on short dense blocks of the operands, each broadcast to the result's shape.
/// `broadcast_kernel` avoids those copies, but needs a loop that takes two operands as rows.
OpKernel block_kernel(std::string_view name, const KernelContext& context, double cycles_per_element,
                      BlockFunction compute);
/// The same, with `scratch_bytes` of its own as a last argument. Bit i of `scalars` is set if operand
/// i has one element, and is passed without broadcasting.
OpKernel block_kernel(std::string_view name, const KernelContext& context, double cycles_per_element,
                      std::function<void(const BlockOperands&, uint8_t*, int64_t, uint8_t*)> compute,
                      int64_t scratch_bytes, uint64_t scalars);

/// Passes operands 0 and 1 to `combine` as rows, with axes merged to make the rows as long as possible.
OpKernel broadcast_kernel(std::string_view name, const KernelContext& context, double cycles_per_element,
                          std::function<void(const kernels::BinaryRows&)> combine);

/// Calls `convert(in, out, count)` on ranges of operand 0. `convert` must have captured any other operands.
template <class In, class Out, class Convert>
OpKernel map_kernel(std::string_view name, const KernelContext& context, double cycles_per_element,
                    Convert convert) {
  auto run = [convert = std::move(convert)](const KernelCall& call, int64_t begin, int64_t end, uint8_t*) {
    convert(call.in<In>() + begin, call.out<Out>() + begin, end - begin);
  };
  return range_kernel(name, context.split_elements(cycles_per_element), std::move(run), 0,
                      /*packed_from=*/1);
}

}  // namespace rq::cpu
