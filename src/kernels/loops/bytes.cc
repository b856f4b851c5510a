// Elementwise kernels that read or write bytes.
#include "kernels/loops/epilogue.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

/// Calls `body(i)` for runs of `Width` elements that cover `count`, which is at least `Width`. The last run
/// overlaps the one before, which is harmless since results never alias operands.
template <int Width, class Body>
REQUANT_INLINE void for_each_run(int64_t count, const Body& body) {
  for (int64_t i = 0;; i = min(i + Width, count - Width)) {
    body(i);
    if (i == count - Width) return;
  }
}

/// `map(from, to)` converts `vector_bytes` elements. A shorter input goes through local copies.
template <class In, class Out, class Map>
REQUANT_INLINE void map_elements(const In* in, Out* out, int64_t count, const Map& map) {
  In short_in[vector_bytes] = {};
  Out short_out[vector_bytes];
  const bool is_short = count < vector_bytes;
  if (is_short) copy_short<sizeof short_in>(short_in, in, count * int64_t{sizeof(In)});
  const In* from = is_short ? short_in : in;
  Out* to = is_short ? short_out : out;
  for_each_run<vector_bytes>(max<int64_t>(count, vector_bytes),
                             [&](int64_t i) REQUANT_LAMBDA { map(from + i, to + i); });
  if (is_short) copy_short<sizeof short_out>(out, short_out, count * int64_t{sizeof(Out)});
}

/// One row of an operand. A scalar or a short row is copied, so that whole vectors can always be loaded.
class ByteRow {
 public:
  REQUANT_INLINE ByteRow(const RowOperand& operand, int64_t row, int64_t columns)
      : data_(static_cast<const uint8_t*>(operand.data) + row * operand.row_stride) {
    if (operand.varies && columns >= vector_bytes) return;
    local_ = operand.varies ? load_up_to<U8>(data_, columns) : splat<U8>(*data_);
    data_ = reinterpret_cast<const uint8_t*>(&local_);
    mask_ = 0;
  }
  ByteRow(const ByteRow&) = delete;
  ByteRow& operator=(const ByteRow&) = delete;

  REQUANT_INLINE const uint8_t* at(int64_t column) const { return data_ + (column & mask_); }

 private:
  const uint8_t* data_;
  int64_t mask_ = -1;
  U8 local_;
};

/// `combine(a, b)` gives the results, less their zero point.
template <class Combine>
REQUANT_INLINE void combine_bytes(const BinaryRows pairs, ByteRange range, const Combine& combine) {
  const Narrower narrower(range);
  for (int64_t row = 0; row < pairs.rows; ++row) {
    const ByteRow a(pairs.a, row, pairs.columns);
    const ByteRow b(pairs.b, row, pairs.columns);
    uint8_t* out = static_cast<uint8_t*>(pairs.out) + row * pairs.columns;
    for_each_run<vector_bytes>(max<int64_t>(pairs.columns, vector_bytes), [&](int64_t i) REQUANT_LAMBDA {
      const U8 bytes = narrower.of_quarters([&](int q) REQUANT_LAMBDA {
        return combine(load_bytes_as_i32(a.at(i) + q * lanes), load_bytes_as_i32(b.at(i) + q * lanes));
      });
      store_up_to(out + i, bytes, pairs.columns);
    });
  }
}

/// `combine(a, b)` gives the accumulators, to which the epilogue is applied.
template <class Combine>
REQUANT_INLINE void combine_bytes(const BinaryRows& pairs, const Epilogue epilogue, const Combine& combine) {
  with_byte_epilogue(epilogue.kind, [&](auto tag) REQUANT_LAMBDA {
    combine_bytes(pairs, epilogue.range, [&](I32 a, I32 b) REQUANT_LAMBDA {
      return apply_epilogue<decltype(tag)::kind>(combine(a, b), epilogue.blocks);
    });
  });
}

}  // namespace

void add(const BinaryRows& pairs, const ByteAdd& shared_add) {
  const ByteAdd add = shared_add;
  if (add.a.block == nullptr && add.b.block == nullptr) {
    // The sum fits in 32 bits, though a part of it may not.
    const auto offset = static_cast<uint32_t>(add.a.offset) + static_cast<uint32_t>(add.b.offset);
    return combine_bytes(pairs, add.epilogue, [&](I32 a, I32 b) REQUANT_LAMBDA {
      return as<I32>(as<U32>(a) * static_cast<uint32_t>(add.a.weight) +
                     as<U32>(b) * static_cast<uint32_t>(add.b.weight) + offset);
    });
  }
  combine_bytes(pairs, add.epilogue,
                [&](I32 a, I32 b) REQUANT_LAMBDA { return add_term(a, add.a) + add_term(b, add.b); });
}

void shifted_add(const BinaryRows& pairs, ShiftedAdd add) {
  combine_bytes(pairs, add.range, [&](I32 a, I32 b) REQUANT_LAMBDA {
    return (a * add.a_weight + (b * add.b_weight + add.offset)) >> add.shift;
  });
}

void mul(const BinaryRows& pairs, const ByteMul& shared_mul) {
  const ByteMul mul = shared_mul;
  // With the upper 16 bits of each lane zero, the two-term dot product is a plain int16 multiplication.
  const I16 a_zero = as<I16>(splat<I32>(mul.a_zero_point));
  const I16 b_zero = as<I16>(splat<I32>(mul.b_zero_point));
  combine_bytes(pairs, mul.epilogue,
                [&](I32 a, I32 b) REQUANT_LAMBDA { return dot2(as<I16>(a) - a_zero, as<I16>(b) - b_zero); });
}

// Every epilogue takes 0 to 0, so the result is the sum of both branches.
void prelu(const BinaryRows& pairs, const BytePrelu& shared_prelu) {
  const BytePrelu prelu = shared_prelu;
  const I16 slope_zero = as<I16>(splat<I32>(prelu.slope_zero_point));
  with_byte_epilogue(prelu.positive.kind, [&](auto tag) REQUANT_LAMBDA {
    constexpr EpilogueKind kind = decltype(tag)::kind;
    combine_bytes(pairs, prelu.positive.range, [&](I32 stored, I32 slope) REQUANT_LAMBDA {
      const I32 x = stored - prelu.x_zero_point;
      const I32 product = dot2(as<I16>(min(x, I32{})), as<I16>(slope) - slope_zero);
      return apply_epilogue<kind>(max(x, I32{}), prelu.positive.blocks) +
             apply_epilogue<kind>(product, prelu.negative.blocks);
    });
  });
}

void prelu_lines(const uint8_t* in, const PreluLines& shared_lines, uint8_t* out, int64_t count) {
  const PreluLines lines = shared_lines;
  const Narrower narrower(lines.range);
  const ByteRow row({in}, 0, count);
  for_each_run<vector_bytes>(max<int64_t>(count, vector_bytes), [&](int64_t i) REQUANT_LAMBDA {
    const U8 bytes = narrower.of_quarters([&](int q) REQUANT_LAMBDA {
      const I32 x = load_bytes_as_i32(row.at(i) + q * lanes) - lines.x_zero_point;
      const auto of_branch = [&](const float* negative, float positive) REQUANT_LAMBDA {
        return x < 0 ? load<F32>(negative + i + q * lanes) : splat<F32>(positive);
      };
      return round_to_int(to_float(x) * of_branch(lines.negative_slopes, lines.positive_slope) +
                          of_branch(lines.negative_offsets, lines.positive_offset));
    });
    store_up_to(out + i, bytes, count);
  });
}

void lookup(const uint8_t* in, const uint8_t* table, uint8_t* out, int64_t count) {
  if (!has_byte_shuffle || count < 2 * vector_bytes) {
    for (int64_t i = 0; i < count; ++i) out[i] = table[in[i]];
    return;
  }
  if constexpr (has_word_shuffle) {
    U8 parts[256 / vector_bytes];
    unroll<256 / vector_bytes>([&](int i) REQUANT_LAMBDA { parts[i] = load<U8>(table + i * vector_bytes); });
    return for_each_run<vector_bytes>(
        count, [&](int64_t i) REQUANT_LAMBDA { store(out + i, look_up_bytes(load<U8>(in + i), parts)); });
  }
  // A shuffle looks up 16 entries, and gives 0 for a negative index. So in each half of the LUT, row k
  // affects every index from 16 k up. It holds its XOR with row k - 1, so that the earlier rows cancel.
  Bytes16 deltas[16];
  for (int64_t k = 0; k < 16; ++k)
    deltas[k] = load<Bytes16>(table + 16 * k) ^ (k % 8 == 0 ? Bytes16{} : load<Bytes16>(table + 16 * k - 16));
  for_each_run<vector_bytes>(count, [&](int64_t i) REQUANT_LAMBDA {
    const U8 x = load<U8>(in + i);
    U8 indices = x & 0x7f;
    U8 low{};
    U8 high{};
    unroll<8>([&](int k) REQUANT_LAMBDA {
      low ^= pick_bytes(reinterpret_cast<const uint8_t*>(&deltas[k]), indices);
      high ^= pick_bytes(reinterpret_cast<const uint8_t*>(&deltas[k + 8]), indices);
      indices -= 16;
      pin(indices);
    });
    store(out + i, as<I8>(x) < 0 ? high : low);
  });
}

void flip_and_clamp(const uint8_t* in, uint8_t before, ByteRange range, uint8_t after, uint8_t* out,
                    int64_t count) {
  const Narrower narrower(range);
  map_elements(in, out, count, [&](const uint8_t* from, uint8_t* to) REQUANT_LAMBDA {
    store(to, narrower.clamp(load<U8>(from) ^ before) ^ after);
  });
}

void quantize(const float* in, const QuantizeFloats& shared_job, uint8_t* out, int64_t count) {
  const QuantizeFloats job = shared_job;
  const Narrower narrower(job.range);
  F32 far = splat<F32>(512.0F);
  pin(far);  // with a constant bound, GCC would compare and blend
  const auto run = [&](const auto& round) REQUANT_LAMBDA {
    map_elements(in, out, count, [&](const float* from, uint8_t* to) REQUANT_LAMBDA {
      store(to, narrower.of_quarters([&](int q) REQUANT_LAMBDA {
        F32 x = load<F32>(from + q * lanes);
        if (job.scale != 1) x /= job.scale;
        const F32 bounded = min(max(x, -far), far);
        return round(
            as<F32>(as<I32>(bounded) & (x == x)));  // NOLINT(misc-redundant-expression): NaN becomes 0
      }));
    });
  };
  if (job.rounding == ToInteger::ties_even) return run([](F32 x) REQUANT_LAMBDA { return round_to_int(x); });
  if (job.rounding == ToInteger::half_up)
    return run([](F32 x) REQUANT_LAMBDA { return __builtin_convertvector(x + 0.5F, I32); });
  // Adding the largest float below 0.5 and truncating rounds ties away from zero, and never rounds up less.
  run([](F32 x) REQUANT_LAMBDA {
    return __builtin_convertvector(x + as<F32>((as<I32>(x) & INT32_MIN) | as<int32_t>(0x1.fffffep-2F)), I32);
  });
}

void dequantize(const uint8_t* in, float scale, int32_t zero_point, float* out, int64_t count) {
  map_elements(in, out, count, [&](const uint8_t* from, float* to) REQUANT_LAMBDA {
    unroll<4>([&](int q) REQUANT_LAMBDA {
      store(to + q * lanes, to_float(load_bytes_as_i32(from + q * lanes) - zero_point) * scale);
    });
  });
}

void arg_max(const uint8_t* in, uint8_t flip, int64_t rows, int64_t columns, void* out, int64_t index_bytes) {
  // A key has the inverted value in its high byte and the position in its low byte, so the smallest key wins.
  constexpr int width = 2 * lanes;
  const auto invert = static_cast<uint16_t>((flip ^ 0xff) << 8);
  U16 positions;
  for (int i = 0; i < width; ++i) positions[i] = static_cast<uint16_t>(invert | i);
  // A short row is loaded with the start of the following rows, whose keys are masked to the maximum.
  const auto past_row = as<U16>((positions & 0xff) >= static_cast<uint16_t>(columns));
  for (int64_t row = 0; row < rows; ++row, in += columns) {
    uint16_t best = UINT16_MAX;
    if ((rows - row) * columns < width) {
      for (int i = 0; i < columns; ++i) best = min(best, static_cast<uint16_t>((in[i] << 8 | i) ^ invert));
    } else if (columns < width) {
      best = smallest((as<U16>(load_bytes_as_i16(in)) << 8 ^ positions) | past_row);
    } else {
      U16 keys = splat<U16>(best);
      for_each_run<width>(columns, [&](int64_t i) REQUANT_LAMBDA {
        keys = min(keys, as<U16>(load_bytes_as_i16(in + i)) << 8 ^ (positions + static_cast<uint16_t>(i)));
      });
      best = smallest(keys);
    }
    if (index_bytes == 8) {
      static_cast<int64_t*>(out)[row] = best & 0xff;
    } else {
      static_cast<int32_t*>(out)[row] = best & 0xff;
    }
  }
}

}  // namespace rq::kernels::REQUANT_ISA
