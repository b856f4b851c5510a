// Each operator is read as a small graph of its own, and `shift_activations` says what that must be on int8.
// If the int8 builtin reads as just that, only the operator's tensors change, and it keeps its options.
// Otherwise the graph is legalized and written in its place.
#include "backends/tflite/uint8_files.h"

#include <map>
#include <set>

#include "backends/tflite/operators/gemm_operands.h"
#include "formats/tflite/writer/serialize.h"
#include "formats/tflite/writer/support.h"
#include "ops/quant/lookup.h"
#include "passes/lowering/lowering.h"

namespace rq::tflite {
namespace {

bool is_among(Builtin builtin, std::initializer_list<Builtin> builtins) {
  return std::ranges::find(builtins, builtin) != builtins.end();
}

bool is_convolution(Builtin builtin) {
  return is_among(builtin, {Builtin::CONV_2D, Builtin::DEPTHWISE_CONV_2D, Builtin::TRANSPOSE_CONV});
}

bool is_quantized_uint8(const Document::Tensor& tensor) {
  const Document::Quantization& q = tensor.quantization;
  return tensor.dtype == schema::Scalar::uint8 && !tensor.is_state && q.scales.size() == 1 &&
         q.zero_points.size() == 1 && range_of(DType::u8).contains(q.zero_points[0]) &&
         is_regular(*type_of(tensor));
}

bool touches(const Document::Operator& op, FunctionRef<bool(int32_t)> test) {
  const auto passes = [&](int32_t index) { return index >= 0 && test(index); };
  return std::ranges::any_of(op.inputs, passes) || std::ranges::any_of(op.outputs, passes);
}

/// What the nodes of the file compute, without the conversions that a pass put around them.
auto arithmetic_of(const Graph& graph) {
  std::vector<std::tuple<std::string_view, Attributes, DType, Tensor>> nodes;
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    const Tensor* table = node.op.is<ops::Lookup>() ? graph.constant(node.operands[1]) : nullptr;
    if (!node.origins.empty())
      nodes.emplace_back(node.op.name(), node.op.attributes(), graph.type(node.operands[0]).dtype,
                         table != nullptr ? *table : Tensor());
  }
  return nodes;
}

class Int8Editor {
 public:
  explicit Int8Editor(Document& document) : document_(document), main_(document.main()) {}

  Diagnostics apply() && {
    const auto needs_int8 = [&](const Document::Operator& op) {
      // TFLite Micro takes uint8 as far as the conversion at an input or output.
      const bool is_conversion =
          op.code.builtin == Builtin::QUANTIZE
              ? touches(op, [&](int32_t i) { return tensor(i).dtype == schema::Scalar::int8; })
              : is_among(op.code.builtin, {Builtin::DEQUANTIZE, Builtin::RESHAPE, Builtin::CAST});
      return !is_conversion && touches(op, [&](int32_t i) { return is_quantized_uint8(tensor(i)); });
    };
    if (std::ranges::none_of(main_.operators, needs_int8) || !centre_weights()) return std::move(departures_);

    const std::vector<Document::Operator> operators = std::exchange(main_.operators, {});
    retype_tensors();
    const std::set inputs(main_.inputs.begin(), main_.inputs.end());
    for (const int32_t input : inputs) convert_port(input, true);
    for (const Document::Operator& op : operators) add_operator(op);
    for (const int32_t output : std::set(main_.outputs.begin(), main_.outputs.end())) {
      if (!inputs.contains(output) && !is_constant(output)) convert_port(output, false);
    }
    document_.clear_unused_buffers();
    return std::move(departures_);
  }

 private:
  Document::Tensor& tensor(int32_t index) { return main_.tensors[static_cast<size_t>(index)]; }
  bool is_constant(int32_t index) { return !document_.buffers[tensor(index).buffer].empty(); }
  Tensor values_of(int32_t index) {
    return {*type_of(tensor(index)), document_.buffers[tensor(index).buffer]};
  }

  void depart(const char* code, std::string reason, const Document::Operator& op) {
    const bool is_custom = op.code.builtin == Builtin::CUSTOM;
    const Origin node{op.outputs.empty() ? "" : tensor(op.outputs.front()).name,
                      is_custom ? op.code.custom_name : schema::EnumNameBuiltin(op.code.builtin)};
    add_grouped(departures_, {code, std::move(reason), {}, {node}});
  }

  /// int8 convolutions read no zero point of their weights. Says whether all can do without.
  bool centre_weights() {
    for (const Document::Operator& op : main_.operators) {
      const int32_t weights = is_convolution(op.code.builtin) ? op.inputs.at(1) : -1;
      if (weights < 0 || !is_quantized_uint8(tensor(weights)) ||
          tensor(weights).quantization.zero_points[0] == 128)
        continue;
      if (const auto fitted = is_constant(weights) ? centred(values_of(weights), DType::i8) : std::nullopt) {
        centred_[weights] = *fitted;
      } else {
        depart(departure::runtime, stays_uint8, op);
      }
    }
    return departures_.empty();
  }

  /// An input or output stays, and gets an int8 twin. Any other tensor changes in its place.
  void retype_tensors() {
    std::set<int32_t> ports(main_.inputs.begin(), main_.inputs.end());
    ports.insert(main_.outputs.begin(), main_.outputs.end());
    std::map<uint32_t, uint32_t> shifted_buffers;
    for (int32_t index = 0; std::cmp_less(index, old_tensors_.size()); ++index) {
      if (!is_quantized_uint8(tensor(index))) continue;
      Document::Tensor changed = tensor(index);
      changed.dtype = schema::Scalar::int8;
      changed.quantization.zero_points[0] += sign_offset(DType::u8, DType::i8);
      if (centred_.contains(index)) {
        changed.quantization.zero_points[0] = 0;
        changed.buffer = document_.add_buffer(centred_[index].bytes());
      } else if (is_constant(index)) {
        uint32_t& buffer = shifted_buffers[changed.buffer];
        if (buffer == 0) buffer = document_.add_buffer(with_sign(values_of(index), DType::i8).bytes());
        changed.buffer = buffer;
      }
      if (ports.contains(index)) changed.name += "/int8";
      signed_[index] = ports.contains(index) ? main_.add({}) : index;
      tensor(signed_[index]) = std::move(changed);
    }
  }

  static Document::Operator conversion(int32_t from, int32_t to) {
    return {.code = {Builtin::QUANTIZE}, .inputs = {from}, .outputs = {to}};
  }

  void convert_port(int32_t port, bool is_input) {
    if (!signed_.contains(port)) return;
    add_grouped(
        departures_,
        {departure::interface, uint8_interface, {}, {{tensor(port).name, is_input ? "input" : "output"}}});
    main_.operators.push_back(is_input ? conversion(port, signed_[port]) : conversion(signed_[port], port));
  }

  /// The operator as a graph, with each function of one byte as a table. The graph's inputs and outputs are
  /// the operator's computed tensors, in order. Nothing if it cannot be read apart from its neighbours.
  std::optional<ModelFile> read_alone(Document::Operator op,
                                      const std::vector<Document::Tensor>& tensors) const {
    Document single{.description = document_.description, .subgraphs = {{}}};
    Document::Subgraph& part = single.main();
    for (const auto& [indices, ports] : {std::pair{&op.inputs, &part.inputs}, {&op.outputs, &part.outputs}}) {
      for (int32_t& index : *indices) {
        if (index < 0) continue;
        Document::Tensor copy = tensors[static_cast<size_t>(index)];
        const Bytes& bytes = document_.buffers[copy.buffer];
        copy.buffer = bytes.empty() ? 0 : single.add_buffer(bytes);
        index = part.add(std::move(copy));
        if (bytes.empty()) ports->push_back(index);
      }
    }
    op.intermediates = {};
    part.operators = {std::move(op)};
    try {
      ModelFile model = read_back(single);
      merge_tables(model.graph);
      model.graph.prune_and_sort();
      return model;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  bool computes_the_same(ModelFile wanted, const Document::Operator& as_int8) const {
    shift_activations(wanted.graph, DType::i8);
    wanted.graph.prune_and_sort();
    const std::optional<ModelFile> found = read_alone(as_int8, main_.tensors);
    return found && found->board_differences.size() <= wanted.board_differences.size() &&
           arithmetic_of(found->graph) == arithmetic_of(wanted.graph);
  }

  void add_operator(const Document::Operator& op) {
    if (!touches(op, [&](int32_t index) { return signed_.contains(index); }))
      return main_.operators.push_back(op);
    const Builtin builtin = op.code.builtin;
    const std::optional<Support> support = support_of(builtin, DType::i8, 0);
    const auto stays = [&](int32_t index) {
      return tensor(index).dtype == schema::Scalar::uint8 && !signed_.contains(index);
    };
    if (!support || touches(op, stays)) return keep_unsigned(op);

    Document::Operator as_int8 = op;
    as_int8.code.version = std::max(op.code.version, support->version);
    for (std::vector<int32_t>* indices : {&as_int8.inputs, &as_int8.outputs}) {
      for (int32_t& index : *indices) index = signed_.contains(index) ? signed_[index] : index;
    }
    if (is_convolution(builtin) || is_among(builtin, {Builtin::SUB, Builtin::MUL, Builtin::PRELU})) {
      depart(departure::rounding,
             "The int8 kernel's multiplier differs from the uint8 kernel's in its last bits, so a rare "
             "result is one step off.",
             op);
      return main_.operators.push_back(std::move(as_int8));
    }
    const std::optional<ModelFile> alone = read_alone(op, old_tensors_);
    if (alone && support->in_micro && computes_the_same(*alone, as_int8))
      return main_.operators.push_back(std::move(as_int8));
    if (!alone || !try_legalize(alone->graph, op, as_int8)) keep_unsigned(op);
  }

  /// Says whether the graph has an int8 form that is exact and that both runtimes run.
  bool try_legalize(const Graph& graph, const Document::Operator& op, const Document::Operator& as_int8) {
    LegalGraph legal;
    try {
      legal = legalize(graph, {.is_fragment = true});
    } catch (const Error&) {
      return false;
    }
    const auto is_exact = [](const Diagnostic& each) { return each.code == departure::float_island; };
    if (!std::ranges::all_of(legal.departures, is_exact)) return false;
    for (const Diagnostic& each : legal.departures) depart(departure::float_island, each.reason, op);
    std::vector<int32_t> ports = as_int8.inputs;
    std::erase_if(ports, [&](int32_t index) { return index < 0 || is_constant(index); });
    ports.insert(ports.end(), as_int8.outputs.begin(), as_int8.outputs.end());
    append_graph(document_, legal.graph, ports);
    return true;
  }

  void keep_unsigned(Document::Operator op) {
    // This one dequantizes its inputs itself, but in TFLite Micro takes only float.
    const bool takes_float = op.code.custom_name == "TFLite_Detection_PostProcess";
    if (!takes_float)
      depart(departure::runtime,
             "These have no exact int8 form and stay uint8, which TFLite Micro may not run.", op);
    const auto twin_of = [&](int32_t index, bool in_float) {
      const Document::Tensor& old = old_tensors_[static_cast<size_t>(index)];
      const Type type = *type_of(old);
      return main_.add(in_float ? tensor_of(old.name + "/float", {DType::f32, type.shape})
                                : tensor_of(old.name + "/uint8", type));
    };
    for (int32_t& input : op.inputs) {
      if (!signed_.contains(input)) continue;
      main_.operators.push_back(conversion(signed_[input], twin_of(input, takes_float)));
      if (takes_float) main_.operators.back().code = {Builtin::DEQUANTIZE, 2};
      input = main_.operators.back().outputs.front();
    }
    std::vector<Document::Operator> behind;
    for (int32_t& output : op.outputs) {
      if (signed_.contains(output))
        output = behind.emplace_back(conversion(twin_of(output, false), signed_[output])).inputs.front();
    }
    main_.operators.push_back(std::move(op));
    main_.operators.insert(main_.operators.end(), behind.begin(), behind.end());
  }

  Document& document_;
  Document::Subgraph& main_;
  const std::vector<Document::Tensor> old_tensors_ = main_.tensors;
  Diagnostics departures_;
  std::map<int32_t, Tensor> centred_;
  /// The int8 tensor for each that was uint8.
  std::map<int32_t, int32_t> signed_;
};

}  // namespace

Diagnostics make_activations_int8(Document& document) { return Int8Editor(document).apply(); }

}  // namespace rq::tflite
