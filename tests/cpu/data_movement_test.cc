#include "cpu/harness.h"
#include "ops/tensor/blocks.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"

namespace rq::test {
namespace {

Type any_encoding(Sketch& s) {
  return s.pick<Type>({s.byte_encoding(), s.byte_encoding(), {DType::f32}, {DType::i16}, {DType::i64}});
}

/// `count` as a product of one to four extents.
Extents random_operands(Sketch& s, int64_t count) {
  Extents factors = Extents::filled(s.between(1, 4), 1);
  for (int64_t prime = 2; count > 1;) {
    if (count % prime != 0) {
      ++prime;
      continue;
    }
    factors[s.between(0, factors.size() - 1)] *= prime;
    count /= prime;
  }
  return factors;
}

ValueId random_move(Sketch& s, ValueId x) {
  const Extents extents = s.extents(x);
  const int64_t axis = s.between(0, extents.size() - 1);
  const int64_t start = s.between(0, extents[axis] / 2);
  switch (s.between(0, 7)) {
    case 0:
    case 1: return s.add(ops::Reshape{random_operands(s, extents.product())}, {x});
    case 2:
      return s.add(ops::Slice{{start}, {s.between(start + 1, extents[axis])}, {axis}, {s.between(1, 2)}},
                   {x});
    case 3: return s.add(ops::Slice{{-1}, {INT64_MIN}, {axis}, {-s.between(1, 2)}}, {x});
    case 4: return s.add(ops::Gather{axis}, {x, s.constant(Tensor::list<int64_t>({start, -1}))});
    case 5:
      return s.add(ops::Expand{extents[0] == 1 && extents.size() == 2 ? Extents{3, 1} : Extents{1}}, {x});
    default: break;
  }
  Axes order = Axes::iota(extents.size());
  for (int i = 1; i < order.size(); ++i) std::swap(order[i], order[s.between(0, i)]);
  return s.add(ops::Transpose{order}, {x});
}

TEST(CpuMoves, ChainsMatchTheReference) {
  check_random_graphs(300, {"copy"}, [](Sketch& s) {
    ValueId x = s.input(any_encoding(s), random_operands(s, s.pick({24, 360, 1024, 17 * 35 * 2})));
    for (int64_t i = s.between(1, 6); i > 0; --i) x = random_move(s, x);
    return x;
  });
}

TEST(CpuMoves, MatrixTransposesMatchTheReference) {
  check_random_graphs(60, {"copy"}, [](Sketch& s) {
    return s.add(ops::Transpose{{0, 2, 1}},
                 {s.input(any_encoding(s),
                          {s.between(1, 2), s.pick<int64_t>({2, 3, s.between(1, 80)}), s.between(1, 80)})});
  });
}

TEST(CpuMoves, ShortRunsOfColumnsAreTransposedInStages) {
  check_random_graphs(40, {"copy"}, [](Sketch& s) {
    const Type type{s.pick({DType::u8, DType::i16, DType::f32, DType::i64})};
    const ValueId x =
        s.input(type, {s.between(1, 3), s.between(2, 90), 2, s.between(2, 7), s.between(2, 80)});
    return s.add(ops::Transpose{{4, 0, 2, 1, 3}}, {x});
  });
}

TEST(CpuMoves, SignedBytesThatOnlyMoveKeepTheirSign) {
  Sketch s(0);
  s.graph().add_output("y", s.add(ops::Transpose{{1, 0}},
                                  {s.input({DType::i8, {}, Quantization::per_tensor(0.5F, 3)}, {20, 30})}));
  EXPECT_EQ(expect_same_as_reference(s.graph(), s.inputs()), KernelNames{"copy"});
}

TEST(CpuMoves, TilesAreOneCopy) {
  check_random_graphs(40, {"copy"}, [](Sketch& s) {
    const Extents extents = random_operands(s, s.pick({1, 6, 24, 70}));
    Extents repeats = extents;
    for (int64_t& repeat : repeats) repeat = s.between(1, 3);
    return s.add(ops::Tile{repeats}, {s.input(any_encoding(s), extents)});
  });
}

TEST(CpuMoves, AnEmbeddingTableIsReadAsItIsStored) {
  const Graph lookup = graph(R"(
    input %token: i32[1]
    const %table: i8<0.5:-3>[3000,32] = {-100}
    %row = gather(%table, %token)
    %y = dequantize(%row)
    output %y)");
  EXPECT_THAT(expect_same_as_reference(lookup, {Tensor::list<int32_t>({0})}),
              testing::ElementsAre("gather", "flip and clamp", "dequantize"));
}

TEST(CpuMoves, BlocksOfPixelsAreOneCopy) {
  check_random_graphs(30, {"copy"}, [](Sketch& s) {
    const ops::PixelBlock block{s.between(1, 3), s.one_in(2)};
    const ValueId x = s.input(any_encoding(s), {s.between(1, 2), s.between(1, 3) * block.size * block.size,
                                                s.between(1, 3) * block.size, s.between(1, 7) * block.size});
    return s.one_in(2) ? s.add(ops::DepthToSpace{block}, {x}) : s.add(ops::SpaceToDepth{block}, {x});
  });
}

TEST(CpuMoves, ComputedGathersMatchTheReference) {
  check_random_graphs(30, {"gather"}, [](Sketch& s) {
    const Extents extents = {s.between(1, 3), s.between(1, 9), s.between(1, 20)};
    const int64_t axis = s.between(0, 2);
    const Type type{s.pick({DType::i32, DType::i64}), {s.pick<int64_t>({s.between(1, 9), 600})}};
    const Tensor indices = Tensor::make(type, [&](const View& view) {
      for (int64_t i = 0; i < view.size(); ++i)
        view.set_integer(i, s.between(-extents[axis], extents[axis] - 1));
    });
    return s.add(ops::Gather{axis}, {s.input(any_encoding(s), extents), s.input(indices)});
  });
}

TEST(CpuMoves, ConcatMatchesTheReference) {
  check_random_graphs(60, {"concat"}, [](Sketch& s) {
    const Type encoding = any_encoding(s);
    const int64_t axis = s.between(0, 2);
    Extents extents = {s.between(1, 5), s.between(1, 9), s.between(1, 20)};
    std::vector<ValueId> parts;
    for (int64_t i = s.between(2, 4); i > 0; --i) {
      extents[axis] = s.between(1, 40);
      parts.push_back(!parts.empty() && s.one_in(4) ? s.constant(s.noise(encoding, extents))
                                                    : s.input(encoding, extents));
    }
    return s.add(ops::Concat{axis}, parts);
  });
}

TEST(CpuMoves, PadMatchesTheReference) {
  check_random_graphs(40, {"pad"}, [](Sketch& s) {
    const Type encoding = any_encoding(s);
    ops::Pad pad;
    for (int i = 0; i < 6; ++i) pad.pads.push_back(s.between(0, 2));
    const ValueId fill =
        is_8_bit(encoding.dtype) && s.one_in(2) ? s.constant(s.noise(encoding, {})) : ValueId::none;
    return s.add(pad, {s.input(encoding, {s.between(1, 5), s.between(1, 9), s.between(1, 40)}), fill});
  });
}

TEST(CpuProgram, OutputsMayBeInputsConstantsViewsOrRepeats) {
  expect_same_as_reference(R"(
    input %x: u8<1:0>[4,6]
    const %c: i32[2] = {7, 8}
    %flat = reshape(%x) shape=[24]
    %t = transpose(%x)
    %t_flat = reshape(%t) shape=[24]
    %a, %b, %unused = split(%t) axis=0
    output %x, %c, %flat, %t, %t_flat, %t, %b, %a)");
}

TEST(CpuProgram, EmptyTensorsPassThrough) {
  expect_same_as_reference(R"(
    input %x: i8<1:0>[0,3,4,4]
    input %z: i8<1:0>[2,3,4,4]
    const %w: i8[3,3,1,1] = {1}
    %y: i8<1:0> = conv(%x, %w) layout=channels_first multipliers=[0.5]
    %both = concat(%y, %z)
    output %y, %both)");
}

}  // namespace
}  // namespace rq::test
