// TFLite's hybrid operators find a zero point for each batch item on every run, and their reader subtracts it
// in 16 bits. These rules give the product its bytes back, for which it has far quicker kernels.
#include "ir/rewrite.h"
#include "ir/sign.h"
#include "ops/composer.h"
#include "ops/nn/conv.h"
#include "ops/nn/gemm.h"
#include "ops/nn/matmul.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/reshape.h"
#include "passes/composites/formulas.h"
#include "passes/lowering/lowering.h"

namespace rq {
namespace {

using namespace ops;

/// product(int16(x) - int16(zero_point), weights), as a sum in 32 bits.
struct CentredProduct {
  static Pattern signed_bytes() {
    return any_value().where([](const Graph& graph, ValueId value) {
      const Type& type = graph.type(value);
      return type.dtype == DType::i8 && type.quantization.is_per_tensor() &&
             type.quantization.zero_point() == 0;
    });
  }
  static Pattern widened(const Pattern& bytes) {
    return op<Cast>(bytes).with<Cast>([](const Cast& cast) { return cast.to == DType::i16; }).shared();
  }
  static bool is_plain_sum(const Graph& graph, ValueId value) {
    const Node& node = *graph.producer(value);
    return graph.type(value).dtype == DType::i32 && node.operands.size() == 2 && !*node.op.rescale() &&
           (node.op.clamp() == nullptr || node.op.clamp()->is_open());
  }

  Pattern x = signed_bytes();
  Pattern zero_point = signed_bytes();
  Pattern weights = any_value();
  Pattern centred = formulas::binary(BinaryFunction::sub, widened(x), widened(zero_point)).shared();
  Pattern matmul = op<MatMul>(centred, weights).where(is_plain_sum);
  Pattern conv = op<Conv>(centred, weights).where(is_plain_sum);
};

/// Adds 128, which leaves the difference of two such values as it is.
ValueId as_plain_u8(Builder& b, ValueId x) {
  const Type raised = with_sign(b.type(x), DType::u8);
  const Rescale same{Rounding::one_step, {Multiplier::exactly(1)}};
  return b.add(Reinterpret{}, {b.add(Requantize{same}, {x}, raised)}, {DType::u8});
}

Rule pass_one_zero_point() {
  const CentredProduct p;
  return {"pass-one-zero-point", either({p.matmul, p.conv}),
          [=](const Match& m) {
            return m.type(p.zero_point).shape.element_count().is(1) &&
                   m.type(p.x).shape == m.type(p.centred).shape;
          },
          [=](const Match& m, Builder& b) {
            const ValueId zero_point = b.add(Reshape{{1}}, {as_plain_u8(b, m[p.zero_point])});
            return b.add(m.graph().producer(m.root())->op,
                         {as_plain_u8(b, m[p.x]), m[p.weights], ValueId::none, zero_point},
                         m.graph().type(m.root()));
          }};
}

// The sum of (x - z) w over a row is that of x w, less z times that of w.
Rule subtract_zero_points_of_rows() {
  const CentredProduct p;
  return {"subtract-zero-points-of-rows", p.matmul,
          [=](const Match& m) {
            const Shape& zero_points = m.type(p.zero_point).shape;
            return m.graph()[m[p.weights]].constant && m.type(p.weights).shape.rank() == 2 &&
                   m.get<MatMul>(p.matmul).transposed_b && zero_points.rank() >= 2 &&
                   zero_points.back().is(1) && m.type(p.x).shape == m.type(p.centred).shape;
          },
          [=](const Match& m, Builder& b) {
            Composer in(b);
            std::vector<int32_t> totals;
            for (const WeightTotals each : weight_totals(m.graph().constant(m[p.weights])->view(), 0))
              totals.push_back(static_cast<int32_t>(each.all));
            const ValueId sums = in.add(m.get<MatMul>(p.matmul), {m[p.x], m[p.weights]}, {DType::i32});
            const ValueId excess =
                in.times(in.cast(m[p.zero_point], DType::i32), in.constant(Tensor::list(totals)));
            const ValueId plain = in.minus(in.add(Reinterpret{}, {sums}, {DType::i32}), excess);
            return in.add(Reinterpret{}, {plain}, m.type(p.matmul).encoding());
          }};
}

}  // namespace

void keep_hybrid_products_in_bytes(Graph& graph) {
  static const Rule rules[] = {pass_one_zero_point(), subtract_zero_points_of_rows()};
  apply_rules(graph, rules);
}

}  // namespace rq
