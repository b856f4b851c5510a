// Masks and indices.
#include <cmath>

#include "cpu/harness.h"
#include "ops/math/binary.h"
#include "ops/math/bitwise.h"
#include "ops/math/unary.h"

namespace rq::test {
namespace {

DType any_integer(Sketch& s) {
  return s.pick({DType::u8, DType::i8, DType::u16, DType::i16, DType::i32, DType::i64});
}

/// Often longer than one block.
Extents full_extents(Sketch& s) {
  return {s.between(1, 3), s.between(1, 5), s.between(1, 12), s.pick<int64_t>({3, s.between(1, 40), 600})};
}

/// An input that broadcasts to `extents`. Half of them have few values, so that many are equal.
ValueId broadcast_input(Sketch& s, DType dtype, Extents extents) {
  for (int64_t& extent : extents) extent = s.one_in(3) ? 1 : extent;
  if (!is_integer(dtype) || s.one_in(2)) {
    if (!is_integer(dtype)) return s.input({dtype}, extents);
    return s.input(Tensor::make({dtype, extents}, [&](const View& view) {
      for (int64_t i = 0; i < view.size(); ++i)
        view.set_integer(i, s.between(-INT32_MAX, INT32_MAX) * s.between(0, INT32_MAX));
    }));
  }
  return s.input(Tensor::make({dtype, extents}, [&](const View& view) {
    for (int64_t i = 0; i < view.size(); ++i) view.set_integer(i, s.between(-1, 1));
  }));
}

TEST(CpuPlain, ArithmeticAndComparisonsMatchTheReference) {
  using enum ops::BinaryFunction;
  check_random_graphs(150, {"compare", "integer mul"}, [](Sketch& s) {
    const bool is_logical = s.one_in(5);
    const DType dtype = is_logical ? DType::boolean : any_integer(s);
    const ops::BinaryFunction function = is_logical ? s.pick({logical_and, logical_or, logical_xor})
                                                    : s.pick({add, sub, mul, mul, min, max, equal, not_equal,
                                                              less, less_equal, greater, greater_equal});
    const Extents extents = full_extents(s);
    return s.add(ops::Binary{function},
                 {broadcast_input(s, dtype, extents), broadcast_input(s, dtype, extents)});
  });
}

TEST(CpuPlain, QuotientsOf32BitsMatchTheReference) {
  check_random_graphs(40, {"integer div"}, [](Sketch& s) {
    std::vector<int32_t> dividends(s.between(1, 1200));
    std::vector<int32_t> divisors(dividends.size());
    for (size_t i = 0; i < dividends.size(); ++i) {
      divisors[i] = static_cast<int32_t>((s.between(2, INT32_MAX) >> s.between(0, 30) | 2) * s.pick({1, -1}));
      const int64_t multiple = s.between(INT32_MIN + 1, INT32_MAX - 1) / divisors[i] * divisors[i];
      dividends[i] = static_cast<int32_t>(multiple + s.between(-1, 1));
    }
    dividends.back() = INT32_MIN;
    divisors.back() = s.pick({-1, 1, INT32_MIN});
    return s.add(ops::Binary{ops::BinaryFunction::div},
                 {s.input(Tensor::list(dividends)), s.input(Tensor::list(divisors))});
  });
}

TEST(CpuPlain, ATinyBoundOnSignedBytesStillExcludesZero) {
  expect_same_as_reference("input %x: i8[999]\n%y: i8[999] = clip(%x) min=1e-45\noutput %y\n");
  expect_same_as_reference("input %x: i8[999]\n%y: i8[999] = clip(%x) max=-1e-45\noutput %y\n");
}

TEST(CpuPlain, SignsAndBitsMatchTheReference) {
  check_random_graphs(60, {"bitwise", "integer neg", "integer abs", "integer sign"}, [](Sketch& s) {
    using enum ops::BitwiseFunction;
    using enum ops::UnaryFunction;
    const Type type{s.pick({DType::i8, DType::u8, DType::i16, DType::i32, DType::i64})};
    const Extents extents = {s.between(1, 700)};
    const ValueId x = s.input(type, extents);
    if (s.one_in(2))
      return s.add(ops::Bitwise{s.pick({bit_and, bit_or, bit_xor})}, {x, s.input(type, extents)});
    return s.add(ops::Unary{s.pick({neg, abs, sign})}, {x});
  });
}

TEST(CpuPlain, FloatsTruncateAndSaturateAsInTheReference) {
  check_random_graphs(30, {"cast"}, [](Sketch& s) {
    std::vector<float> values(s.between(1, 1200));
    for (float& value : values) value = static_cast<float>(s.real(-300, 300));
    values.back() = s.pick({0.5F, 3e9F, -0x1p31F, 1e30F, std::nanf("")});
    return s.add(ops::Cast{s.pick({DType::i8, DType::u8, DType::i32, DType::i64})},
                 {s.input(Tensor::list(values))});
  });
}

TEST(CpuPlain, WhereMatchesTheReference) {
  check_random_graphs(50, {"where"}, [](Sketch& s) {
    const DType dtype = s.one_in(3) ? DType::f32 : any_integer(s);
    const Extents extents = full_extents(s);
    return s.add(ops::Where{}, {broadcast_input(s, DType::boolean, extents),
                                broadcast_input(s, dtype, extents), broadcast_input(s, dtype, extents)});
  });
}

TEST(CpuPlain, CastsAndClipsMatchTheReference) {
  check_random_graphs(80, {"cast", "integer clip"}, [](Sketch& s) {
    const ValueId x = broadcast_input(s, s.one_in(6) ? DType::boolean : any_integer(s), {s.between(1, 700)});
    const bool clips = s.one_in(3) && s.graph().type(x).dtype != DType::boolean;
    if (clips) return s.add(ops::Clip{s.pick<ops::Clamp>({{.min = 0}, {-100, 1e10}})}, {x});
    return s.add(ops::Cast{s.one_in(3) ? DType::f32 : any_integer(s)}, {x});
  });
}

}  // namespace
}  // namespace rq::test
