#include "formats/onnx/heads.h"

#include <limits>

#include "ops/math/reduce.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"

namespace rq::onnx {
namespace {

ValueId as_single_floats(NodeReader& node, ValueId x) {
  NodeReader::unsupported_if(node.dtype(x) == DType::f64, "double");
  require(is_float(node.dtype(x)), "expected floats, found {}", node.type(x));
  return node.cast(x, DType::f32);
}

}  // namespace

int64_t head_count(NodeReader& node, std::string_view attribute) {
  const int64_t heads = node.integer(attribute);
  require(heads > 0, "expected at least one head, found {}", heads);
  require(heads <= limits::extent, "expected at most {} heads, found {}", limits::extent, heads);
  return heads;
}

// The size is stated where it can be, since it cannot be inferred beside open axes, and a cache needs it.
ValueId with_heads_apart(NodeReader& node, ValueId x, int64_t heads) {
  const Dim width = node.shape(x).rank() == 3 ? node.shape(x).back() : Dim();
  const bool is_known = width.known() && heads > 0 && width.extent() >= heads && width.extent() % heads == 0;
  return node.add(ops::Reshape{{0, 0, heads, is_known ? width.extent() / heads : -1}, true}, {x});
}

ValueId with_heads_joined(NodeReader& node, ValueId x) {
  return node.add(ops::Reshape{{0, 0, -1}, true}, {x});
}

EitherLayout::EitherLayout(NodeReader& node, ValueId x, ValueId heads) : node_(node), x_(x), heads_(heads) {
  const Shape& shape = node.shape(x);
  require(!shape.ranked() || shape.rank() == 3 || shape.rank() == 4, "expected 3 or 4 axes, found {}", shape);
  require(shape.rank() != 3 || heads != ValueId::none, "expected the number of heads for {}", shape);
  form_ = shape.rank() == 3                          ? Form::joined
          : shape.ranked() || heads == ValueId::none ? Form::apart
                                                     : Form::unknown;
}

EitherLayout::EitherLayout(NodeReader& node, ValueId x, std::string_view attribute)
    : EitherLayout(node, x,
                   node.integer(attribute, 0) == 0 ? ValueId::none
                                                   : node.integer_list({head_count(node, attribute)})) {}

Heads EitherLayout::apart() const {
  if (form_ == Form::apart) return {x_, order()};
  if (form_ == Form::joined) {
    const Tensor* known = node_.graph().constant(heads_);
    return {known != nullptr ? with_heads_apart(node_, x_, known->view().integer(0))
                             : shaped(x_, {node_.shape_of(x_, 0, 2), heads_}),
            order()};
  }
  const auto [batch, outer, tokens, inner] = five_axes();
  const ValueId swapped = node_.transpose(shaped(x_, {batch, outer, tokens, inner}), {0, 1, 3, 2, 4});
  return {shaped(swapped, {batch, node_.times(outer, inner), tokens}), order()};
}

ValueId EitherLayout::restored(ValueId y) const {
  if (form_ != Form::unknown) return form_ == Form::joined ? with_heads_joined(node_, y) : y;
  const auto [batch, outer, tokens, inner] = five_axes();
  const ValueId swapped = node_.transpose(shaped(y, {batch, outer, inner, tokens}), {0, 1, 3, 2, 4});
  return shaped(swapped, {node_.shape_of(x_, 0, -1)});
}

ValueId EitherLayout::shaped(ValueId value, std::vector<ValueId> leading) const {
  leading.push_back(node_.integer_list({-1}));
  return node_.reshape(value, node_.add(ops::Concat{}, std::move(leading)));
}

std::array<ValueId, 4> EitherLayout::five_axes() const {
  const ValueId outer = node_.count_of(x_, 1, -2);
  const ValueId extra_axes = node_.minus(node_.shape_of(node_.shape_of(x_)), node_.integer_list({3}));
  const ValueId choices = node_.add(ops::Concat{}, {heads_, node_.integer_list({1})});
  return {node_.shape_of(x_, 0, 1), outer, node_.shape_of(x_, -2, -1),
          node_.add(ops::Gather{}, {choices, extra_axes})};
}

ValueId rotated(NodeReader& node, const ops::Rotate& op, const Heads& x, ValueId cosines, ValueId sines) {
  const auto for_each_head = [&](ValueId table) {
    return node.add(ops::Unsqueeze{{x.order == HeadOrder::heads_first ? -3 : -2}},
                    {as_single_floats(node, table)});
  };
  const ValueId y =
      node.add(op, {as_single_floats(node, x.value), for_each_head(cosines), for_each_head(sines)});
  return node.cast(y, node.dtype(x.value));
}

std::vector<ValueId> attention_operands(NodeReader& node, ops::Attention& op, const std::array<Heads, 3>& qkv,
                                        const std::vector<ValueId>& rest) {
  op.query_order = qkv[0].order;
  op.key_order = qkv[1].order;
  op.value_order = qkv[2].order;
  std::vector<ValueId> operands;
  operands.reserve(qkv.size() + rest.size());
  for (const Heads& each : qkv) operands.push_back(as_single_floats(node, each.value));
  for (const ValueId each : rest) {
    const bool is_list = Op(op).role(operands.size()) == Role::index;
    operands.push_back(each == ValueId::none ? each : node.cast(each, is_list ? DType::i64 : DType::f32));
  }
  return operands;
}

ValueId mask_for_all_keys(NodeReader& node, ValueId mask, ValueId keys) {
  if (node.shape(mask).rank() == 0) return mask;
  const ValueId missing = node.minus(node.shape_of(keys, 2, 3), node.shape_of(mask, -1));
  const ValueId pads =
      node.add(ops::Clip{{.min = 0}}, {node.add(ops::Concat{}, {node.integer_list({0}), missing})});
  Shape padded = node.shape(mask);
  if (padded.rank() > 0) padded[padded.rank() - 1] = {};
  return node.add_dynamic(ops::Pad{.axes = {-1}},
                          {mask, node.like(mask, -std::numeric_limits<double>::infinity())}, {{"pads", pads}},
                          {.shape = padded});
}

}  // namespace rq::onnx
