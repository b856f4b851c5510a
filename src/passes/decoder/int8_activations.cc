#include "passes/decoder/int8_activations.h"

#include <algorithm>

#include "ir/regions.h"
#include "ir/rewrite.h"
#include "ops/composite.h"
#include "ops/nn/block_matmul.h"

namespace rq {
namespace {

/// A quantized matrix in the layout of `BlockMatMul`, whose codes are unsigned.
class BlockLayout {
 public:
  BlockLayout(const Type& type, bool is_transposed)
      : pairs_(type.quantization),
        is_transposed_(is_transposed),
        columns_(type.extents()[is_transposed ? 0 : 1]),
        offset_(static_cast<int32_t>(-range_of(type.dtype).min)),
        op_{.bits = bits_of(type.dtype),
            .block = pairs_.is_blocked() ? pairs_.block() : usual_block,
            .depth = type.extents()[is_transposed ? 1 : 0]} {}

  const ops::BlockMatMul& op() const { return op_; }
  int64_t columns() const { return columns_; }
  bool is_possible() const {
    return ops::BlockMatMul::takes_block(op_.block) && op_.depth > 0 && columns_ > 0;
  }

  /// They are made only while they are packed, unless the file has them in this very form.
  Constant codes(const Constant& weights) const {
    const Type type{DType::u8, {columns_, op_.blocks(), op_.block * op_.bits / 8}};
    const auto storage = op_.bits == 4 ? Constant::Storage::nibbles : Constant::Storage::plain;
    if (is_transposed_ && offset_ == 0 && op_.depth % op_.block == 0 && weights.storage() == storage)
      return {type, Constant::Storage::plain, weights.stored()};
    BlockLayout layout = *this;
    layout.pairs_ = {};
    const Type plain{weights.type().dtype, weights.type().shape};
    return {type, [layout, type, source = weights.retyped(plain)] {
              // A copy of its own does not keep the unpacked values.
              const Tensor values = source.retyped(source.type()).for_one_use();
              source.release_pages();
              return layout.packed_codes(values.view(), type);
            }};
  }

  Tensor scales() const {
    return Tensor::make({DType::f32, {columns_, op_.blocks()}}, [&](const View& out) {
      for (int64_t i = 0; i < out.size(); ++i)
        out.as<float>()[i] = pairs_.scale(pair_of(i / op_.blocks(), i % op_.blocks()));
    });
  }

  bool has_zero_points() const {
    const IntegerRange range = pairs_.zero_point_range();
    return range.min != range.max || range.min + offset_ != op_.default_zero_point();
  }

  Tensor zero_points() const {
    const int64_t row_bytes = ceil_div(op_.blocks() * op_.bits, 8);
    return Tensor::make({DType::u8, {columns_, row_bytes}}, [&](const View& out) {
      for (int64_t column = 0; column < columns_; ++column) {
        for (int64_t block = 0; block < op_.blocks(); ++block)
          put(&out.as<uint8_t>()[column * row_bytes], block, pairs_.zero_point(pair_of(column, block)));
      }
    });
  }

 private:
  static constexpr int64_t usual_block = 32;

  int64_t pair_of(int64_t column, int64_t block) const {
    if (!pairs_.is_blocked()) return column;
    return is_transposed_ ? column * op_.blocks() + block : block * columns_ + column;
  }

  void put(uint8_t* row, int64_t index, int32_t value) const {
    row[index * op_.bits / 8] |=
        static_cast<uint8_t>(((value + offset_) & ((1 << op_.bits) - 1)) << index * op_.bits % 8);
  }

  /// The columns go a few at a time, so that a matrix with its depth first is read in whole cache lines.
  Tensor packed_codes(const ConstView& weights, const Type& type) const {
    constexpr int64_t band = 64;
    const std::span<const uint8_t> values = weights.as<uint8_t>();
    const int64_t row_bytes = type.element_count() / columns_;
    return Tensor::make(type, [&](const View& out) {
      for (int64_t first = 0; first < columns_; first += band) {
        for (int64_t k = 0; k < op_.depth; ++k) {
          for (int64_t column = first; column < std::min(first + band, columns_); ++column)
            put(&out.as<uint8_t>()[column * row_bytes], k,
                values[is_transposed_ ? column * op_.depth + k : k * columns_ + column]);
        }
      }
    });
  }

  Quantization pairs_;
  bool is_transposed_;
  int64_t columns_;
  int32_t offset_;
  ops::BlockMatMul op_;
};

ValueId as_block_matmul(const Match& match, Builder& builder) {
  using enum ops::WeightOnlyMatMul::Operand;
  const Graph& graph = match.graph();
  const Node& node = *graph.producer(match.root());
  const Value& weights = graph[node.operands[b]];
  const BlockLayout layout(weights.type, node.op.as<ops::WeightOnlyMatMul>()->transposed_b);
  const ValueId biases = node.operand(bias);
  if (!layout.is_possible() ||
      (biases != ValueId::none && graph.type(biases).shape != Shape{layout.columns()}))
    return match.root();
  return builder.add(
      layout.op(),
      {node.operands[a], builder.graph().add_constant(layout.codes(weights.constant), weights.name),
       builder.constant(layout.scales()),
       layout.has_zero_points() ? builder.constant(layout.zero_points()) : ValueId::none, biases},
      graph.type(match.root()));
}

}  // namespace

void use_int8_activations(Graph& graph) {
  rewrite_regions(graph, [](Graph& region) { use_int8_activations(region); });
  static const Rule rules[] = {
      {.name = "use-int8-activations", .pattern = op<ops::WeightOnlyMatMul>(), .to = as_block_matmul}};
  apply_rules(graph, rules);
}

}  // namespace rq
