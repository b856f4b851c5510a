#include "tools/quantize/assembly.h"

#include <cmath>

#include "ops/composer.h"
#include "ops/nn/gemm.h"
#include "ops/quant/dynamic_quantize.h"
#include "ops/quant/quantize.h"
#include "passes/qdq/selection.h"
#include "tools/quantize/graph_copy.h"

namespace rq::quantizing {
namespace {

class Assembler {
 public:
  Assembler(const Graph& graph, const Layers& layers, const Scheme& scheme, const Placement& placement,
            const Ranges& ranges, const WeightsByLayer& weights)
      : source_(graph),
        layers_(layers),
        scheme_(scheme),
        placement_(placement),
        ranges_(ranges.shared_by(placement.shared_scales)),
        weights_(weights),
        copy_(graph) {}

  Assembled run() && {
    for (const Port& input : source_.inputs()) add_input(input);
    for (const NodeId id : source_.nodes()) add_node(id);
    for (const Port& output : source_.outputs()) graph_.add_output(output.name, output_for(output));
    return {std::move(graph_), std::move(places_)};
  }

 private:
  ValueId dequantized(ValueId integers, const Origins& origins) {
    const ValueId real = Builder(graph_, origins).add(ops::Dequantize{.opens_group = true}, {integers});
    encodings_[real] = graph_.type(integers).encoding();
    return real;
  }

  ValueId quantized(ValueId value, const Type& encoding, const Origins& origins) {
    return Builder(graph_, origins).add(ops::Quantize{}, {copy_[value]}, encoding);
  }

  /// The value's real numbers, on the levels of an encoding.
  ValueId rounded(ValueId value, const Type& encoding, const Origins& origins) {
    if (encodings_[copy_[value]] == encoding) return copy_[value];
    for (const ValueId earlier : roundings_[value]) {
      if (encodings_[earlier] == encoding) return earlier;
    }
    ValueId integers = ValueId::none;
    if (const Tensor* constant = source_.constant(value)) {
      const ConstView real = constant->view();
      const auto fill = [&](const View& stored) { ops::Quantize{}.evaluate({{&real, 1}, {&stored, 1}}); };
      integers = graph_.add_constant(Tensor::make(encoding.with_shape(real.type().shape), fill),
                                     source_[value].name);
    } else {
      integers = quantized(value, encoding, origins);
    }
    return roundings_[value].emplace_back(dequantized(integers, origins));
  }

  /// The one that the value has, if that is of this width.
  Type encoding_at(ValueId value, int bits) {
    const Type& own = encodings_[copy_[value]];
    return bits_of(own.dtype) == bits ? own : ranges_.encoding(value, bits);
  }

  void store(ValueId value, const Origins& origins) {
    const int bits = placement_.stored_bits[index_of(value)];
    if (bits == 0) return;
    const ValueId integers = quantized(value, ranges_.encoding(value, bits), origins);
    if (source_.producer(value) != nullptr) {
      graph_.set_name(copy_[value], {});
      graph_.set_name(integers, source_[value].name);
    }
    copy_.bind(value, dequantized(integers, origins));
  }

  void add_input(const Port& input) {
    const int bits = placement_.stored_bits[index_of(input.value)];
    const Origins origins = {{input.name, "input"}};
    if (scheme_.has_integer_io && bits != 0) {
      const Type type = ranges_.encoding(input.value, bits).with_shape(source_.type(input.value).shape);
      return copy_.bind(input.value, dequantized(graph_.add_input(input.name, type), origins));
    }
    copy_.add_input(input);
    store(input.value, origins);
  }

  ValueId output_for(const Port& output) {
    const bool is_float = source_.type(output.value).dtype == DType::f32;
    // In ONNX a scale belongs to the node that quantizes, and a constant has none.
    const bool can_have_scale = scheme_.for_tflite || !source_[output.value].constant;
    if (!scheme_.has_integer_io || !is_float || !can_have_scale) return copy_[output.value];
    return quantized(output.value, encoding_at(output.value, scheme_.base_activation_bits),
                     {{output.name, "output"}});
  }

  /// Layers that share their weights share these too.
  ValueId codes_of(const Layer& layer, const Tensor& codes) {
    for (const ValueId earlier : codes_[layer.weights]) {
      if (*graph_.constant(earlier) == codes) return earlier;
    }
    return codes_[layer.weights].emplace_back(graph_.add_constant(codes, source_[layer.weights].name));
  }

  ValueId plain_codes_of(const Layer& layer, const Tensor& codes) {
    return codes_of(
        layer, codes.retyped({is_signed(codes.type().dtype) ? DType::i8 : DType::u8, codes.type().shape}));
  }

  ValueId bias_of(const Layer& layer, const IntegerWeights& weights, ValueId x, const Origins& origins) {
    const std::string& name = source_[layer.linear->bias].name;
    const Type& input = encodings_[x];
    // At 16 bits a sum may need 64, and `normalize` rounds the bias.
    if (bits_of(input.dtype) != 8) return graph_.add_constant(weights.bias, name);
    std::vector<float> steps = weights.codes.type().quantization.scales();
    for (float& step : steps) step *= input.quantization.scale();
    const Type type{DType::i32, weights.bias.type().shape, Quantization::per_axis(steps, {0}, 0)};
    const Tensor bias = Tensor::make(validated(type), [&](const View& view) {
      for (int64_t row = 0; row < view.size(); ++row)
        view.set_number(row, std::rint(weights.bias.view().number(row) / steps[row]));
    });
    return dequantized(graph_.add_constant(bias, name), origins);
  }

  /// The rows are picked first, and then their scales.
  ValueId picked_rows(const Node& node, const Layer& layer, const Tensor& codes) {
    ops::Composer in(graph_, node.origins);
    const std::vector<float>& scales = codes.type().quantization.scales();
    const ValueId indices = copy_[node.operands[1]];
    const ValueId rows = in.add(node.op, {plain_codes_of(layer, codes), indices});
    const ValueId steps =
        in.add(node.op, {in.constant(Tensor::of(scales, {std::ssize(scales), 1})), indices});
    return in.times(in.cast(rows, DType::f32), steps);
  }

  ValueId dynamic_product(const Node& node, const Layer& layer, const IntegerWeights& weights) {
    ops::Composer in(graph_, node.origins);
    std::vector<ValueId>& x = dynamic_inputs_[layer.linear->input];
    if (x.empty())
      x = in.add_multi(ops::DynamicQuantize{}, {copy_[layer.linear->input]}, std::vector<Type>(3));
    const ValueId sums = in.add(node.op, {x[0], plain_codes_of(layer, weights.codes), ValueId::none, x[2]});
    const ValueId scales = in.constant(Tensor::list(weights.codes.type().quantization.scales()));
    const ValueId product = in.times(in.cast(sums, DType::f32), in.times(x[1], scales));
    return layer.linear->bias == ValueId::none ? product : in.plus(product, in.constant(weights.bias));
  }

  std::vector<ValueId> rounded_operands(NodeId id) {
    const Node& node = source_[id];
    std::vector<ValueId> operands = copy_.operands_of(node);
    const int bits = placement_.operand_bits[index_of(id)];
    if (bits == 0) return operands;
    const bool selects = qdq::selection_of(node).has_value();
    for (const size_t place : value_operands(source_, node, layers_)) {
      const ValueId value = node.operands[place];
      operands[place] = rounded(
          value, selects ? ranges_.encoding(node.result(), bits) : encoding_at(value, bits), node.origins);
    }
    return operands;
  }

  void add_node(NodeId id) {
    const Node& node = source_[id];
    std::vector<ValueId> operands = rounded_operands(id);
    if (const auto found = weights_.find(id); found != weights_.end()) {
      const Layer& layer = layers_.at(id);
      const IntegerWeights& weights = found->second;
      if (!layer.linear || (scheme_.activations == Activations::dynamic && !scheme_.makes_hybrids())) {
        const ValueId result =
            layer.linear ? dynamic_product(node, layer, weights) : picked_rows(node, layer, weights.codes);
        graph_.set_name(result, source_[node.result()].name);
        return copy_.bind(node.result(), result);
      }
      operands[ops::gemm::weights] = dequantized(codes_of(layer, weights.codes), node.origins);
      if (layer.linear->bias != ValueId::none)
        operands[ops::gemm::bias] = bias_of(layer, weights, operands[ops::gemm::x], node.origins);
    }
    const bool passes_encoding =
        qdq::selection_of(node) && (keeps_scale(node) || placement_.is_integer[index_of(id)]);
    const std::vector<size_t> places = value_operands(source_, node, layers_);
    const Type encoding = passes_encoding && !places.empty() ? encodings_[operands[places[0]]] : Type();
    const NodeId copy = copy_.add(node, std::move(operands));
    if (layers_.contains(id)) places_[id] = copy;
    for (const ValueId result : node.results) {
      if (source_.type(result).dtype == DType::f32) encodings_[copy_[result]] = encoding;
      store(result, node.origins);
    }
  }

  const Graph& source_;
  const Layers& layers_;
  const Scheme& scheme_;
  const Placement& placement_;
  Ranges ranges_;
  const WeightsByLayer& weights_;
  GraphCopy copy_;
  Graph& graph_ = copy_.graph();
  /// For floats of the copy: the encoding on whose levels they lie, or an unknown type.
  std::map<ValueId, Type> encodings_;
  /// These three lead from the source to the copy.
  std::map<ValueId, std::vector<ValueId>> roundings_;
  std::map<ValueId, std::vector<ValueId>> codes_;
  std::map<ValueId, std::vector<ValueId>> dynamic_inputs_;
  std::map<NodeId, NodeId> places_;
};

}  // namespace

Assembled assemble(const Graph& graph, const Layers& layers, const Scheme& scheme, const Placement& placement,
                   const Ranges& ranges, const WeightsByLayer& weights) {
  return Assembler(graph, layers, scheme, placement, ranges, weights).run();
}

}  // namespace rq::quantizing
