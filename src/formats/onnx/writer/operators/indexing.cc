// Operators that take indices or make them.
#include "formats/onnx/writer/translators.h"
#include "ops/layout/strided_copy.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/range.h"
#include "ops/tensor/scatter.h"

namespace rq::onnx::writer {
namespace {

/// For the operators that take int32 as well as int64.
TensorRef element_indices(NodeWriter& node) {
  return node.type(1).dtype == DType::i32 ? node.stored(1) : node.stored_as(1, DType::i64);
}

void write_gather(NodeWriter& node, const ops::Gather& op) {
  define_moved(node, "Gather", {element_indices(node)}, {{"axis", op.axis}});
}

void write_gather_elements(NodeWriter& node, const ops::GatherElements& op) {
  define_moved(node, "GatherElements", {element_indices(node)}, {{"axis", op.axis}});
}

void write_gather_nd(NodeWriter& node, const ops::GatherNd& op) {
  define_moved(node, "GatherND", {node.stored_as(1, DType::i64)}, {{"batch_dims", op.batch_axes}});
}

void define_scattered(NodeWriter& node, std::string_view op, TensorRef indices, ops::Combination combination,
                      AttributeList attributes) {
  const bool combines = combination != ops::Combination::none;
  if (combines) {
    node.need_opset(combination < ops::Combination::max ? 16 : 18);
    if (combination == ops::Combination::mean) node.need_opset(29);
    attributes.emplace_back("reduction", to_text(combination));
  }
  const Carrier carrier = Carrier::of_stored(node.type(0), combines ? Takes::words : Takes::whole_bytes);
  node.define_carried(node.add_principal(op, {node.carried(0, carrier), indices, node.carried(2, carrier)},
                                         std::move(attributes)),
                      carrier);
}

void write_scatter_elements(NodeWriter& node, const ops::ScatterElements& op) {
  define_scattered(node, "ScatterElements", element_indices(node), op.combination, {{"axis", op.axis}});
}

void write_scatter_nd(NodeWriter& node, const ops::ScatterNd& op) {
  define_scattered(node, "ScatterND", node.stored_as(1, DType::i64), op.combination, {});
}

void write_strided_copy(NodeWriter& node, const ops::StridedCopy& op) {
  const Tensor offsets = Tensor::make({DType::i64, node.result_type().shape}, [&](const View& out) {
    for_each_position(op.counts, [&](const Extents& position, int64_t index) {
      out.set_integer(index, op.offset + offset_of(position, op.strides));
    });
  });
  const Carrier carrier = Carrier::of(node.type(0), Takes::whole_bytes);
  node.define_carried(node.add_principal("Gather", {node.reshape(node.carried(0, carrier), {-1}),
                                                    node.constant(offsets, "indices")}),
                      carrier);
}

void write_range(NodeWriter& node, const ops::Range& op) {
  if (op.counts_in_float32)
    node.depart(departure::rounding,
                "ONNX counts the steps of a range in double precision, so there may be one more.");
  Carrier carrier = Carrier::of_stored(node.type(0), Takes::words);
  if (is_half(carrier.dtype)) carrier.dtype = DType::f32;
  std::vector<TensorRef> scalars(3);
  for (size_t i = 0; i < scalars.size(); ++i) {
    const TensorRef value = node.carried(i, carrier);
    scalars[i] = node.type(i).shape == Shape::scalar() ? value : node.reshape(value, {});
  }
  node.define_carried(node.add_principal("Range", std::move(scalars)), carrier);
}

void write_non_zero(NodeWriter& node, const ops::NonZero& /*op*/) {
  const bool is_boolean = node.type(0).dtype == DType::boolean;
  const Carrier carrier = Carrier::of_stored(node.type(0), is_boolean ? Takes::whole_bytes : Takes::words);
  node.define(node.add_principal("NonZero", {node.carried(0, carrier)}));
}

}  // namespace

void register_indexing(WriterTable& table) {
  table.add(write_gather);
  table.add(write_gather_elements);
  table.add(write_gather_nd);
  table.add(write_non_zero);
  table.add(write_range);
  table.add(write_scatter_elements);
  table.add(write_scatter_nd);
  table.add(write_strided_copy);
}

}  // namespace rq::onnx::writer
