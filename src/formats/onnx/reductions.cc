// Reductions and other operators that run along an axis.
#include "formats/onnx/translators.h"
#include "ops/math/cumulative.h"
#include "ops/math/matrices.h"
#include "ops/math/reduce.h"
#include "ops/math/top_k.h"

namespace rq::onnx {
namespace {

using ops::Reduction;

/// Of x, over the node's axes.
ValueId reduced(NodeReader& node, Reduction function, ValueId x, bool keep_axes, ops::Clamp clamp = {}) {
  const ops::Reduce op{.function = function,
                       .empty_is_none = node.flag("noop_with_empty_axes"),
                       .keep_axes = keep_axes,
                       .clamp = clamp};
  return node.add_dynamic(op, {x}, {{"axes", node.attribute_or_input("axes", 1)}});
}

bool keeps_axes(NodeReader& node) { return node.flag("keepdims", true); }
ValueId summed(NodeReader& node, ValueId x) { return reduced(node, Reduction::sum, x, keeps_axes(node)); }

template <Reduction Function>
Outputs read_reduce(NodeReader& node) {
  return {reduced(node, Function, node.input(0), keeps_axes(node))};
}

Outputs read_reduce_l1(NodeReader& node) {
  return {summed(node, node.unary(UnaryFunction::abs, node.input(0)))};
}

Outputs read_reduce_sum_square(NodeReader& node) {
  return {summed(node, node.times(node.input(0), node.input(0)))};
}

Outputs in_input_dtype(NodeReader& node, ValueId result) {
  return {node.cast(result, node.dtype(node.input(0)))};
}

/// The input as floats that hold it, and its squares.
ValueId wide_input(NodeReader& node) {
  const ValueId x = node.input(0);
  return is_integer(node.dtype(x)) ? node.cast(x, DType::f64) : node.widened(x);
}

Outputs read_reduce_l2(NodeReader& node) {
  const ValueId x = wide_input(node);
  return in_input_dtype(node, node.unary(UnaryFunction::sqrt, summed(node, node.times(x, x))));
}

Outputs read_reduce_log_sum(NodeReader& node) {
  return in_input_dtype(node, node.unary(UnaryFunction::log, summed(node, wide_input(node))));
}

/// The largest element is taken out first, so that exp cannot overflow. It is kept finite, or an infinite
/// one would be subtracted from itself.
Outputs read_reduce_log_sum_exp(NodeReader& node) {
  const ValueId x = wide_input(node);
  const double finite =
      node.dtype(x) == DType::f64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const ValueId largest = reduced(node, Reduction::max, x, true, {-finite, finite});
  const ValueId sum = summed(node, node.unary(UnaryFunction::exp, node.minus(x, largest)));
  const ValueId offset = keeps_axes(node) ? largest : reduced(node, Reduction::max, largest, false);
  return in_input_dtype(node, node.plus(node.unary(UnaryFunction::log, sum), offset));
}

template <bool Smallest>
Outputs read_arg_extreme(NodeReader& node) {
  const ops::ArgExtreme op{.axis = node.integer("axis", 0),
                           .smallest = Smallest,
                           .last_of_equals = node.flag("select_last_index"),
                           .keep_axis = keeps_axes(node)};
  return {node.add(op, {node.input(0)})};
}

Outputs read_cum_sum(NodeReader& node) {
  const ops::CumulativeSum op{{.exclusive = node.flag("exclusive"), .reverse = node.flag("reverse")}};
  return {node.add_dynamic(op, {node.input(0)}, {{"axis", node.input(1)}})};
}

Outputs read_cum_prod(NodeReader& node) {
  const ops::Cumulative op{{.exclusive = node.flag("exclusive"), .reverse = node.flag("reverse")}};
  return {node.add_dynamic(op, {node.input(0)}, {{"axis", node.input(1)}})};
}

Outputs read_log_cum_sum_exp(NodeReader& node) {
  return {
      node.add(ops::Cumulative{{node.integer("axis", 0)}, ops::Accumulation::log_sum_exp}, {node.input(0)})};
}

Outputs read_det(NodeReader& node) { return {node.add(ops::Determinant{}, {node.input(0)})}; }

Outputs read_top_k(NodeReader& node) {
  node.ignore({"sorted"});  // Ours always are.
  const ops::TopK op{.axis = node.integer("axis", -1), .smallest = !node.flag("largest", true)};
  return node.add_multi(op, {node.input(0)}, std::vector<Type>(2),
                        {{"k", node.required_attribute_or_input("k", 1)}});
}

}  // namespace

void register_reductions(ReaderTable& table) {
  table.insert(table.end(), {{"ArgMax", read_arg_extreme<false>},
                             {"ArgMin", read_arg_extreme<true>},
                             {"CumProd", read_cum_prod},
                             {"CumSum", read_cum_sum},
                             {"Det", read_det},
                             {"LogCumSumExp", read_log_cum_sum_exp},
                             {"ReduceL1", read_reduce_l1},
                             {"ReduceL2", read_reduce_l2},
                             {"ReduceLogSum", read_reduce_log_sum},
                             {"ReduceLogSumExp", read_reduce_log_sum_exp},
                             {"ReduceMax", read_reduce<Reduction::max>},
                             {"ReduceMean", read_reduce<Reduction::mean>},
                             {"ReduceMin", read_reduce<Reduction::min>},
                             {"ReduceProd", read_reduce<Reduction::product>},
                             {"ReduceSum", read_reduce<Reduction::sum>},
                             {"ReduceSumSquare", read_reduce_sum_square},
                             {"TopK", read_top_k}});
}

}  // namespace rq::onnx
