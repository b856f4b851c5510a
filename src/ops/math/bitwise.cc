#include "ops/math/bitwise.h"

#include <algorithm>
#include <array>

#include "ops/math/numbers.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

/// The operands are extended to 64 bits as their type says, and only the low bits of the result count.
uint64_t bitwise_result(BitwiseFunction function, DType dtype, uint64_t a, uint64_t b) {
  const bool empties = b >= static_cast<uint64_t>(bits_of(dtype));
  switch (function) {
    case BitwiseFunction::bit_and: return a & b;
    case BitwiseFunction::bit_or: return a | b;
    case BitwiseFunction::bit_xor: return a ^ b;
    case BitwiseFunction::shift_left: return empties ? 0 : a << b;
    case BitwiseFunction::shift_right: break;
  }
  const uint64_t sign = is_signed(dtype) && static_cast<int64_t>(a) < 0 ? ~uint64_t{0} : 0;
  return empties ? sign : ((a ^ sign) >> b) ^ sign;
}

}  // namespace

void Bitwise::infer_encoding(Relation& relation) const {
  const Type& a = relation.operand(0);
  require(is_integer(a.dtype) && !a.quantization && a.encoding() == relation.operand(1).encoding(),
          "expected plain integers of one type, found {} and {}", a, relation.operand(1));
  copy_first_encoding(relation);
}

void Bitwise::evaluate(const Call& call) const {
  const ConstView& a = call.operand(0);
  const ConstView& b = call.operand(1);
  const View& y = call.result();
  const std::array strides{broadcast_strides(a.extents(), y.extents()),
                           broadcast_strides(b.extents(), y.extents())};
  for_each_offset(y.extents(), strides, [&](int64_t index, const std::array<int64_t, 2>& at) {
    store_number(y, index,
                 bitwise_result(function, a.dtype(), load_number<uint64_t>(a, at[0]),
                                load_number<uint64_t>(b, at[1])));
  });
}

void BitCast::infer_encoding(Relation& relation) const {
  const Type& x = relation.operand(0);
  require_unquantized(x);
  require(bits_of(to) == bits_of(x.dtype), "expected types of one width, found {} and {}", x.dtype, to);
  relation.copy_encoding({to});
}

void BitCast::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const View& y = call.result();
  if (is_float(to) || is_float(x.dtype())) {
    std::copy_n(x.data(), x.byte_count(), y.data());
    return;
  }
  for (int64_t i = 0; i < x.size(); ++i) y.set_integer(i, x.integer(i));
}

}  // namespace rq::ops
