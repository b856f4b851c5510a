// Random operators. Each is built on standard uniform or normal numbers in float32.
#include "ops/math/random.h"

#include <bit>

#include "formats/onnx/translators.h"
#include "formats/onnx/writer/translators.h"
#include "ops/math/cumulative.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/tensor/expand.h"

namespace rq::onnx {
namespace {

using ops::Distribution;

/// In the shape of `like` or, if that is omitted, of the node's attribute.
ValueId standard_numbers(NodeReader& node, Distribution distribution, ValueId like) {
  const ops::Random op{.distribution = distribution,
                       .shape = like == ValueId::none ? node.extents("shape") : Extents(),
                       .key = std::bit_cast<uint32_t>(node.real("seed", 0)),
                       .seeded = node.has("seed")};
  return node.add(op, {ValueId::none, like});
}

template <Distribution Kind, bool Like>
Outputs read_random(NodeReader& node) {
  const DType dtype = node.dtype_attribute("dtype", Like ? node.dtype(node.input(0)) : DType::f32);
  require(is_float(dtype), "expected a dtype of floats, found {}", dtype);
  const ValueId standard = node.cast(standard_numbers(node, Kind, Like ? node.input(0) : ValueId::none),
                                     dtype == DType::f64 ? dtype : DType::f32);
  const double offset = node.real(Kind == Distribution::normal ? "mean" : "low", 0);
  const double width = Kind == Distribution::normal ? node.real("scale", 1) : node.real("high", 1) - offset;
  const ValueId spread = node.scaled(standard, width);
  return {node.cast(offset == 0 ? spread : node.plus(spread, node.like(spread, offset)), dtype)};
}

Outputs read_bernoulli(NodeReader& node) {
  const ValueId chances = node.cast(node.input(0), DType::f32);
  const ValueId hits =
      node.binary(BinaryFunction::less, standard_numbers(node, Distribution::uniform, chances), chances);
  return {node.cast(hits, node.dtype_attribute("dtype", node.dtype(node.input(0))))};
}

/// A sample is the number of classes whose cumulative chance does not exceed a uniform number. That number is
/// scaled by the total, which is only nearly 1, so a class without a chance is never drawn.
Outputs read_multinomial(NodeReader& node) {
  const int64_t samples = node.integer("sample_size", 1);
  require(samples > 0, "expected a positive sample_size, found {}", samples);
  const ValueId chances = node.add(ops::Softmax{.axis = 1}, {node.cast(node.input(0), DType::f32)});
  const ValueId cumulative = node.unsqueeze(node.add(ops::CumulativeSum{{.axis = 1}}, {chances}), {1});
  const ValueId totals = node.add(ops::Expand{{1, samples, 1}}, {node.slice(cumulative, 2, -1, INT64_MAX)});
  const ValueId drawn = node.times(standard_numbers(node, Distribution::uniform, totals), totals);
  const ValueId passed = node.cast(node.binary(BinaryFunction::less_equal, cumulative, drawn), DType::i32);
  return {node.cast(node.add(ops::Reduce{.axes = {2}}, {passed}), node.dtype_attribute("dtype", DType::i32))};
}

/// A runtime counts the draws itself.
void write_random(writer::NodeWriter& node, const ops::Random& op) {
  const bool is_normal = op.distribution == Distribution::normal;
  writer::AttributeList attributes = {{"dtype", data_type_for(DType::f32)}};
  if (op.seeded) attributes.emplace_back("seed", std::bit_cast<float>(static_cast<uint32_t>(op.key)));
  const writer::TensorRef like =
      node.has(ops::Random::like) ? node.stored_as(ops::Random::like, DType::f32)
                                  : node.add("ConstantOfShape", {node.attribute_input_or("shape", op.shape)});
  node.define(node.add_principal(is_normal ? "RandomNormalLike" : "RandomUniformLike", {like},
                                 std::move(attributes)));
  // The key follows from the name, so none of the nodes with the same origin may take that first.
  node.draft().nodes.back().name.claim = writer::Name::Claim::state;
}

}  // namespace

void register_random(ReaderTable& table) {
  table.insert(table.end(), {{"Bernoulli", read_bernoulli},
                             {"Multinomial", read_multinomial},
                             {"RandomNormal", read_random<Distribution::normal, false>},
                             {"RandomNormalLike", read_random<Distribution::normal, true>},
                             {"RandomUniform", read_random<Distribution::uniform, false>},
                             {"RandomUniformLike", read_random<Distribution::uniform, true>}});
}

namespace writer {

void register_random_numbers(WriterTable& table) { table.add(write_random); }

}  // namespace writer
}  // namespace rq::onnx
