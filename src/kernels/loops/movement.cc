#include "kernels/loops/isa.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

using HalfBlock [[gnu::vector_size(16)]] = uint16_t;
using WordBlock [[gnu::vector_size(16)]] = uint32_t;
using LongBlock [[gnu::vector_size(16)]] = uint64_t;

REQUANT_INLINE void zip(Bytes16 a, Bytes16 b, Bytes16& low, Bytes16& high) {
  low = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  high = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
}

REQUANT_INLINE void zip(HalfBlock a, HalfBlock b, HalfBlock& low, HalfBlock& high) {
  low = __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
  high = __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
}

REQUANT_INLINE void zip(WordBlock a, WordBlock b, WordBlock& low, WordBlock& high) {
  low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
}

REQUANT_INLINE void zip(LongBlock a, LongBlock b, LongBlock& low, LongBlock& high) {
  low = __builtin_shufflevector(a, b, 0, 2);
  high = __builtin_shufflevector(a, b, 1, 3);
}

/// Transposes a square whose rows are each one `V`. Each round of zipping the two halves rotates the bits of
/// every element's index by one, so log2(side) rounds swap its row with its column.
template <class V, class T>
REQUANT_INLINE void transpose_square(const T* in, int64_t in_stride, T* out, int64_t out_stride) {
  constexpr int side = sizeof(V) / sizeof(T);
  V rows[side];
  unroll<side>([&](int i) REQUANT_LAMBDA { rows[i] = load<V>(in + i * in_stride); });
  unroll<__builtin_ctz(side)>([&](int) REQUANT_LAMBDA {
    V zipped[side];
    unroll<side / 2>(
        [&](int i) REQUANT_LAMBDA { zip(rows[i], rows[i + side / 2], zipped[2 * i], zipped[2 * i + 1]); });
    unroll<side>([&](int i) REQUANT_LAMBDA { rows[i] = zipped[i]; });
  });
  unroll<side>([&](int i) REQUANT_LAMBDA { store(out + i * out_stride, rows[i]); });
}

/// Converts planar to interleaved channels. With `Planes` constant, the compiler turns this into shuffles.
template <int Planes, class T>
void interleave_planes(const T* __restrict in, int64_t in_stride, T* __restrict out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    for (int p = 0; p < Planes; ++p) out[i * Planes + p] = in[p * in_stride + i];
  }
}

template <class V, class T>
void transpose_elements(const T* in, int64_t in_stride, T* out, int64_t out_stride, int64_t rows,
                        int64_t columns) {
  constexpr int64_t side = sizeof(V) / sizeof(T);
  if (columns == out_stride && columns == 2) return interleave_planes<2>(in, in_stride, out, rows);
  if (columns == out_stride && columns == 3) return interleave_planes<3>(in, in_stride, out, rows);
  if (rows < side || columns < side) {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns; ++c) out[r * out_stride + c] = in[c * in_stride + r];
    }
    return;
  }
  // The squares go in bands that read whole cache lines. The last squares overlap the ones before them.
  for (int64_t band = 0; band < rows; band += 4 * side) {
    for (int64_t column = 0; column < columns; column += side) {
      for (int64_t row = band; row < min(rows, band + 4 * side); row += side) {
        const int64_t r = min(row, rows - side);
        const int64_t c = min(column, columns - side);
        transpose_square<V>(in + c * in_stride + r, in_stride, out + r * out_stride + c, out_stride);
      }
    }
  }
}

/// Calls `body(copy)`, where `copy(to, from)` moves `bytes` bytes. A short run takes two moves that may
/// overlap.
template <class Body>
REQUANT_INLINE void with_copier(int64_t bytes, const Body& body) {
  const auto in_two = [&](auto size) REQUANT_LAMBDA {
    body([&](uint8_t* to, const uint8_t* from) REQUANT_LAMBDA {
      __builtin_memcpy(to, from, size.value);
      __builtin_memcpy(to + bytes - size.value, from + bytes - size.value, size.value);
    });
  };
  if (bytes > 128)
    return body([&](uint8_t* to, const uint8_t* from) REQUANT_LAMBDA { __builtin_memcpy(to, from, bytes); });
  if (bytes > 64) return in_two(Fixed<64>());
  if (bytes > 32) return in_two(Fixed<32>());
  if (bytes > 16) return in_two(Fixed<16>());
  if (bytes > 8) return in_two(Fixed<8>());
  if (bytes > 4) return in_two(Fixed<4>());
  if (bytes > 1) return in_two(Fixed<2>());
  if (bytes == 1) body([](uint8_t* to, const uint8_t* from) REQUANT_LAMBDA { *to = *from; });
}

}  // namespace

void copy_rows(const void* in, int64_t in_stride, void* out, int64_t out_stride, int64_t rows,
               int64_t bytes) {
  // One element, repeated, as when a value is broadcast over a plane.
  if (rows > 0 && in_stride == 0 && out_stride == bytes && bytes > 0 && 8 % bytes == 0) {
    using U64 [[gnu::vector_size(vector_bytes)]] = uint64_t;
    const U64 pattern = splat<U64>(bytes == 8   ? load<uint64_t>(in)
                                   : bytes == 4 ? load<uint32_t>(in) * uint64_t{0x1'0000'0001}
                                   : bytes == 2 ? load<uint16_t>(in) * uint64_t{0x1'0001'0001'0001}
                                                : load<uint8_t>(in) * uint64_t{0x101'0101'0101'0101});
    for (int64_t at = 0; at < rows * bytes; at += vector_bytes)
      store_up_to(static_cast<uint8_t*>(out) + at, pattern, rows * bytes - at);
    return;
  }
  with_copier(bytes, [&](const auto& copy) REQUANT_LAMBDA {
    for (int64_t r = 0; r < rows; ++r)
      copy(static_cast<uint8_t*>(out) + r * out_stride, static_cast<const uint8_t*>(in) + r * in_stride);
  });
}

void gather_rows(const void* in, const int32_t* offsets, void* out, int64_t rows, int64_t bytes) {
  with_copier(bytes, [&](const auto& copy) REQUANT_LAMBDA {
    for (int64_t r = 0; r < rows; ++r)
      copy(static_cast<uint8_t*>(out) + r * bytes, static_cast<const uint8_t*>(in) + offsets[r]);
  });
}

void widen(const uint8_t* __restrict in, uint8_t flip, int32_t zero_point, int16_t* __restrict out,
           int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<int16_t>((in[i] ^ flip) - zero_point);
}

void transpose(const void* in, int64_t in_stride, void* out, int64_t out_stride, int64_t rows,
               int64_t columns, int64_t element_bytes) {
  const auto in_blocks = [&]<class V, class T>(V, T) REQUANT_LAMBDA {
    transpose_elements<V>(static_cast<const T*>(in), in_stride, static_cast<T*>(out), out_stride, rows,
                          columns);
  };
  if (element_bytes == 1) return in_blocks(Bytes16{}, uint8_t{});
  if (element_bytes == 2) return in_blocks(HalfBlock{}, uint16_t{});
  if (element_bytes == 4) return in_blocks(WordBlock{}, uint32_t{});
  in_blocks(LongBlock{}, uint64_t{});
}

void every_other_byte(const uint8_t* __restrict in, uint8_t* __restrict out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = in[2 * i];
}

}  // namespace rq::kernels::REQUANT_ISA
