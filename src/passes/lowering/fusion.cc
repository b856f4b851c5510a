// The composites of ops/fused.h. Each saves passes over a large float tensor.
#include <algorithm>
#include <map>
#include <set>

#include "ir/builder.h"
#include "ops/fused.h"
#include "ops/math/reduce.h"
#include "ops/nn/accumulator.h"
#include "ops/nn/conv.h"
#include "ops/tensor/transpose.h"
#include "passes/composites/formulas.h"
#include "passes/composites/merge.h"
#include "passes/lowering/lowering.h"
#include "passes/symbolic_shapes.h"

namespace rq {
namespace {

/// Whether an operand of this shape has one value for each channel of `image`, and adds no axis to it.
bool is_channel_row(const Shape& operand, const Shape& image) {
  return operand.is_static() && operand.rank() >= 1 && operand.rank() <= image.rank() &&
         operand.back() == image.back() && operand.element_count() == image.back();
}

bool is_dynamic_conv_sum(const Graph& graph, ValueId value) {
  const Node& node = *graph.producer(value);
  const auto& conv = *node.op.as<ops::Conv>();
  const Type& x = graph.type(node.operands[0]);
  const Type& weights = graph.type(node.operands[1]);
  if (conv.layout != ops::Layout::channels_last || conv.groups != 1 || conv.rescale ||
      !conv.clamp.is_open() || node.operand(2) != ValueId::none || !weights.is_static() ||
      weights.shape.is_empty())
    return false;
  const int64_t depth = weights.element_count() / weights.shape[0].extent();
  return x.dtype == DType::u8 && is_8_bit(weights.dtype) && weights.shape.rank() <= 4 &&
         graph.type(value).dtype == DType::i32 &&
         ops::accumulator_dtype(x.dtype, weights.dtype, depth) == DType::i32;
}

CompositePattern dynamic_conv_pattern() {
  using namespace formulas;
  const auto is_single = [](const Graph& graph, ValueId value) {
    return graph.type(value).shape.rank() <= 1 && graph.type(value).shape.element_count().is(1);
  };
  const Pattern x = any_value();
  const Pattern scale = any_value().where(is_single);
  const Pattern x_zero_point = any_value().where(is_single);
  const Pattern integer_bias = any_value();
  const Pattern weights = constant_value();
  const Pattern weights_zero_point = constant_value().optional();
  const Pattern bias = row_constant();
  const Pattern sum = op<ops::Conv>(x, weights, any_value().optional(), x_zero_point, weights_zero_point)
                          .where(is_dynamic_conv_sum);
  const Pattern floats =
      op<ops::Cast>(maybe_plus(sum, integer_bias)).with<ops::Cast>([](const ops::Cast& cast) {
        return cast.to == DType::f32;
      });
  return {.op = [=](const Match& match) { return ops::DynamicConv{{}, match.get<ops::Conv>(sum).window}; },
          .pattern = maybe_plus(times(floats, scale), bias),
          .operands = {{"x", x},
                       {"scale", scale},
                       {"x_zero_point", x_zero_point},
                       {"integer_bias", integer_bias},
                       {"weights", weights},
                       {"weights_zero_point", weights_zero_point},
                       {"bias", bias}},
          .when =
              [=](const Match& match) {
                const auto fits = [&](const Pattern& row) {
                  return match[row] == ValueId::none ||
                         is_channel_row(match.type(row).shape, match.type(sum).shape);
                };
                return fits(integer_bias) && fits(bias);
              }};
}

/// The mean over the spatial axes of `image`, after a transpose from channels last to channels first.
Pattern mean_over_pixels(const Pattern& image) {
  const auto puts_channels_first = [](const Graph& graph, ValueId value) {
    const Type& type = graph.type(value);
    if (type.dtype != DType::f32 || type.shape.rank() < 3) return false;
    Axes order = Axes::iota(type.shape.rank());
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    return graph.producer(value)->op.as<ops::Transpose>()->order_for(order.size()) == order;
  };
  const auto averages_pixels = [](const Graph& graph, ValueId value) {
    const auto& reduce = *graph.producer(value)->op.as<ops::Reduce>();
    const int rank = graph.type(value).shape.rank();
    return reduce.function == ops::Reduction::mean && reduce.keep_axes && reduce.clamp.is_open() &&
           rank >= 3 && reduce.axes_for(rank) == Axes::iota(rank).slice(2, rank);
  };
  return op<ops::Reduce>(op<ops::Transpose>(image).where(puts_channels_first).shared())
      .where(averages_pixels);
}

CompositePattern channel_variance_pattern() {
  using namespace formulas;
  const Pattern x = any_value();
  const Pattern centre = any_value();
  const Pattern offset = binary(ops::BinaryFunction::sub, x, centre).shared();
  const Pattern square = either({times(offset, offset), binary(ops::BinaryFunction::pow, offset, number(2))});
  return {.op = [](const Match&) { return ops::ChannelMean{}; },
          .pattern = mean_over_pixels(square),
          .operands = {{"x", x}, {"centre", centre}},
          .when =
              [=](const Match& match) {
                Shape one_pixel = match.type(x).shape;
                for (int axis = 1; axis + 1 < one_pixel.rank(); ++axis) one_pixel[axis] = 1;
                return match.type(x).shape == match.type(square).shape &&
                       match.type(centre).shape == one_pixel;
              }};
}

CompositePattern channel_mean_pattern() {
  const Pattern x = any_value();
  return {.op = [](const Match&) { return ops::ChannelMean{}; },
          .pattern = mean_over_pixels(x),
          .operands = {{"x", x}}};
}

/// Grows a chain from its last node backwards.
class ChainFinder {
 public:
  ChainFinder(const Graph& graph, NodeId last, FunctionRef<bool(const Node&)> can_chain)
      : graph_(graph), nodes_{last} {
    for (const ValueId operand : graph[last].operands) operands_.insert(operand);
    const Shape& shape = graph.type(graph[last].result()).shape;
    // A node that is smaller than the result would be computed again for each element.
    const auto joins = [&](ValueId value) {
      const Node* node = graph.producer(value);
      return node != nullptr && can_chain(*node) && graph.type(value).dtype == DType::f32 &&
             graph.type(value).shape == shape && is_private(value);
    };
    while (nodes_.size() < ops::ElementwiseChain::most_nodes && operands_.size() < most_operands) {
      const auto found = std::ranges::find_if(operands_, joins);
      if (found == operands_.end()) break;
      const NodeId id = graph[*found].producer;
      operands_.erase(found);
      nodes_.insert(id);
      operands_.insert(graph[id].operands.begin(), graph[id].operands.end());
    }
  }

  /// In the graph's order.
  std::vector<NodeId> nodes() const { return {nodes_.begin(), nodes_.end()}; }
  std::vector<ValueId> operands() const { return {operands_.begin(), operands_.end()}; }

 private:
  /// A node has at most two operands, so each adds at most one to the chain's.
  static constexpr size_t most_operands = ops::ElementwiseChain::signature.optional_operands;

  bool is_private(ValueId value) const {
    return graph_[value].output_uses == 0 &&
           std::ranges::all_of(graph_[value].readers, [&](NodeId reader) { return nodes_.contains(reader); });
  }

  const Graph& graph_;
  std::set<NodeId> nodes_;
  std::set<ValueId> operands_;
};

void merge_chain(Graph& graph, const std::vector<NodeId>& nodes, const std::vector<ValueId>& operands) {
  Graph body;
  std::map<ValueId, ValueId> inside;
  for (const ValueId operand : operands)
    inside[operand] = body.add_input(rq::format("x{}", body.inputs().size()), {});
  Origins origins;
  for (const NodeId id : nodes) {
    const Node& node = graph[id];
    std::vector<ValueId> reads = node.operands;
    for (ValueId& read : reads) read = inside[read];
    const Type& result = graph.type(node.result());
    inside[node.result()] =
        Builder(body, node.origins)
            .add(node.op, std::move(reads), result.quantization ? result.encoding() : Type());
    for (const Origin& origin : node.origins) {
      if (std::ranges::count(origins, origin) == 0) origins.push_back(origin);
    }
  }
  const ValueId root = graph[nodes.back()].result();
  body.add_output("result", inside[root]);
  body.prune_and_sort();
  const Op chain = Op(ops::ElementwiseChain{}).with_body(std::move(body));
  graph.replace(root, Builder(graph, std::move(origins)).add(chain, operands, graph.type(root)));
}

}  // namespace

void merge_image_composites(Graph& graph) {
  static const CompositePattern patterns[] = {dynamic_conv_pattern(), channel_variance_pattern(),
                                              channel_mean_pattern()};
  merge_composites(graph, patterns);
}

void merge_elementwise_chains(Graph& graph, FunctionRef<bool(const Node&)> can_chain) {
  std::vector<NodeId> nodes = graph.nodes();
  std::ranges::reverse(nodes);
  for (const NodeId id : nodes) {
    if (!graph.is_live(id) || !can_chain(graph[id])) continue;
    const Type& type = graph.type(graph[id].result());
    // A short tensor gains nothing, and may be shape arithmetic, which the planner has to see.
    if (type.is_static() && type.element_count() <= longest_shape_list) continue;
    const ChainFinder chain(graph, id, can_chain);
    const auto is_product = [&](ValueId value) {
      return graph.producer(value) != nullptr && graph.producer(value)->op.kind() == Kind::gemm;
    };
    // A single binary node after a product is a chain too, since only chains are fused into its epilogue.
    const std::vector<ValueId>& operands = graph[id].operands;
    if (chain.nodes().size() > 1 || (operands.size() == 2 && std::ranges::any_of(operands, is_product)))
      merge_chain(graph, chain.nodes(), chain.operands());
  }
}

}  // namespace rq
