// What the loops share that are left to the compiler to vectorize.
#pragma once

#include "kernels/loops/isa.h"

namespace rq::kernels::REQUANT_ISA {

/// For a function without branches. `out` may be `in`.
template <class In, class Out, class Function>
REQUANT_INLINE void map_each(const In* in, Out* out, int64_t count, const Function& function) {
  for (int64_t i = 0; i < count; ++i) out[i] = function(in[i]);
}

/// out[i] = value(i), where that is a long chain of dependent float operations on elements i of `in` and
/// other inputs. One vector at a time would leave the processor waiting, so the instructions of four
/// alternate. GCC has no pragma for that, but takes as many elements at once as a vector holds of the loop's
/// narrowest type, so the loop also reads bytes. `out` may be an input.
template <class Value>
REQUANT_INLINE void store_interleaved([[maybe_unused]] const float* in, float* out, int64_t count,
                                      const Value& value) {
  const int64_t whole = count / vector_bytes * vector_bytes;
#ifdef __clang__
#pragma clang loop interleave_count(4)
  for (int64_t i = 0; i < whole; ++i) out[i] = value(i);
#else
  uint8_t narrowest = 0;
#pragma GCC ivdep
  for (int64_t i = 0; i < whole; ++i) {
    narrowest |= reinterpret_cast<const uint8_t*>(in)[i];
    out[i] = value(i);
  }
  asm volatile("" : : "r"(narrowest));
#endif
  for (int64_t i = whole; i < count; ++i) out[i] = value(i);
}

/// `map_each` for such a chain.
template <class Function>
REQUANT_INLINE void map_interleaved(const float* in, float* out, int64_t count, const Function& function) {
  store_interleaved(in, out, count, [&](int64_t i) REQUANT_LAMBDA { return function(in[i]); });
}

/// Calls `body` with a pointer of the integers' type.
template <class Body>
REQUANT_INLINE void with_storage(Integers in, const Body& body) {
  switch (in.storage) {
    case IntegerType::u8: return body(static_cast<const uint8_t*>(in.data));
    case IntegerType::i8: return body(static_cast<const int8_t*>(in.data));
    case IntegerType::u16: return body(static_cast<const uint16_t*>(in.data));
    case IntegerType::i16: return body(static_cast<const int16_t*>(in.data));
    case IntegerType::i32: return body(static_cast<const int32_t*>(in.data));
    case IntegerType::i64: return body(static_cast<const int64_t*>(in.data));
  }
}

}  // namespace rq::kernels::REQUANT_ISA
