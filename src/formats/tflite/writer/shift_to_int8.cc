// Taking 128 from the stored values and from the zero point changes no real value. Most of TFLite's int8
// kernels then give the uint8 kernel's result, 128 lower. The few that round another way are replaced by
// exact steps.
#include <cmath>
#include <set>

#include "formats/tflite/writer/operators/factors.h"
#include "formats/tflite/writer/shift_to_int8.h"
#include "formats/tflite/writer/support.h"

namespace rq::tflite {
namespace {

bool is_among(Builtin builtin, std::initializer_list<Builtin> builtins) {
  return std::find(builtins.begin(), builtins.end(), builtin) != builtins.end();
}

bool is_convolution(Builtin builtin) {
  return is_among(builtin, {Builtin::CONV_2D, Builtin::DEPTHWISE_CONV_2D, Builtin::TRANSPOSE_CONV});
}

bool is_quantized_uint8(const Document::Tensor& tensor) {
  const Document::Quantization& pair = tensor.quantization;
  return tensor.element == schema::Scalar::uint8 && !tensor.is_state && pair.scales.size() == 1 &&
         std::isnormal(pair.scales[0]) && pair.scales[0] > 0 && pair.zero_points.size() == 1 &&
         range_of(Element::u8).contains(pair.zero_points[0]);
}

Type unsigned_form(const Type& type) { return shifted(type, Element::u8); }

class SignShift {
 public:
  explicit SignShift(Document& document) : document_(document), out_(document), graph_(out_.subgraph()) {}

  std::vector<Departure> apply() && {
    const auto needs_shift = [&](const Document::Operator& op) {
      const auto is_uint8 = [&](int32_t index) { return is_quantized_uint8(tensor(index)); };
      // TFLite Micro takes uint8 as far as the conversion at an input or output.
      if (op.code.builtin == Builtin::QUANTIZE)
        return !touches(op, [&](int32_t index) { return tensor(index).element == schema::Scalar::int8; }) &&
               touches(op, is_uint8);
      return !is_among(op.code.builtin, {Builtin::DEQUANTIZE, Builtin::RESHAPE, Builtin::CAST}) &&
             touches(op, is_uint8);
    };
    if (std::none_of(graph_.operators.begin(), graph_.operators.end(), needs_shift) || !centre_weights())
      return out_.take_departures();

    const std::vector<Document::Operator> operators = std::exchange(graph_.operators, {});
    shift_tensors();
    const std::set inputs(graph_.inputs.begin(), graph_.inputs.end());
    for (const int32_t input : inputs) convert_port(input, true);
    for (const Document::Operator& op : operators) shift(op);
    for (const int32_t output : std::set(graph_.outputs.begin(), graph_.outputs.end())) {
      if (!inputs.contains(output) && !is_constant(output)) convert_port(output, false);
    }
    document_.clear_unused_buffers();
    return out_.take_departures();
  }

 private:
  Document::Tensor& tensor(int32_t index) { return graph_.tensors[static_cast<size_t>(index)]; }
  bool is_constant(int32_t index) { return !document_.buffers[tensor(index).buffer].empty(); }
  Term term(int32_t index) { return {type_of(tensor(index)).value_or(Type()), index}; }
  Tensor values_of(int32_t index) { return {term(index).type, document_.buffers[tensor(index).buffer]}; }

  static bool touches(const Document::Operator& op, FunctionRef<bool(int32_t)> test) {
    const auto passes = [&](int32_t index) { return index >= 0 && test(index); };
    return std::any_of(op.inputs.begin(), op.inputs.end(), passes) ||
           std::any_of(op.outputs.begin(), op.outputs.end(), passes);
  }

  void begin(const Document::Operator& op) {
    const std::string name = op.outputs.empty() ? "" : tensor(op.outputs.front()).name;
    out_.begin({{name, op.code.builtin == Builtin::CUSTOM ? op.code.custom_name
                                                          : schema::EnumNameBuiltin(op.code.builtin)}},
               name);
  }

  /// int8 convolutions read no zero point of their weights. Says whether all can do without.
  bool centre_weights() {
    bool all_fit = true;
    for (const Document::Operator& op : graph_.operators) {
      if (!is_convolution(op.code.builtin) || op.inputs.size() < 2 || op.inputs[1] < 0) continue;
      const int32_t weights = op.inputs[1];
      if (!is_quantized_uint8(tensor(weights)) || term(weights).zero_point() == 128 ||
          centred_.contains(weights))
        continue;
      if (const auto fitted =
              is_constant(weights) ? centred(values_of(weights), Element::i8) : std::nullopt) {
        centred_[weights] = *fitted;
      } else {
        begin(op);
        out_.depart(Departure::Kind::runtime, std::string(stays_uint8));
        all_fit = false;
      }
    }
    return all_fit;
  }

  /// An input or output stays, and gets an int8 twin. Any other tensor changes in its place.
  void shift_tensors() {
    std::set<int32_t> ports(graph_.inputs.begin(), graph_.inputs.end());
    ports.insert(graph_.outputs.begin(), graph_.outputs.end());
    for (int32_t index = 0, count = static_cast<int32_t>(graph_.tensors.size()); index < count; ++index) {
      if (!is_quantized_uint8(tensor(index))) continue;
      Document::Tensor changed = tensor(index);
      changed.element = schema::Scalar::int8;
      changed.quantization.zero_points[0] -= 128;
      if (const auto found = centred_.find(index); found != centred_.end()) {
        changed.quantization.zero_points[0] = 0;
        changed.buffer = document_.add_buffer(found->second.bytes());
      } else if (is_constant(index)) {
        changed.buffer = flipped_buffer(changed.buffer);
      }
      if (ports.contains(index)) {
        changed.name += "/int8";
        signed_[index] = graph_.add(std::move(changed));
      } else {
        tensor(index) = std::move(changed);
        signed_[index] = index;
      }
    }
  }

  uint32_t flipped_buffer(uint32_t buffer) {
    const auto [entry, is_new] = flipped_buffers_.try_emplace(buffer);
    if (is_new) {
      std::string bytes(document_.buffers[buffer].text());
      for (char& byte : bytes) byte = static_cast<char>(byte ^ 0x80);
      entry->second = document_.add_buffer(Bytes::copy_of(bytes));
    }
    return entry->second;
  }

  void add_quantize(int32_t from, int32_t to) {
    graph_.operators.push_back({.code = {Builtin::QUANTIZE}, .inputs = {from}, .outputs = {to}});
  }

  void convert_port(int32_t port, bool is_input) {
    if (!signed_.contains(port)) return;
    out_.begin({{tensor(port).name, is_input ? "input" : "output"}}, {});
    out_.depart(Departure::Kind::interface, std::string(uint8_interface));
    add_quantize(is_input ? port : signed_[port], is_input ? signed_[port] : port);
  }

  /// Makes the operator that was added last write to `index`.
  void redirect_last(int32_t index) {
    graph_.operators.back().outputs = {index};
    graph_.tensors.pop_back();
  }

  void shift(Document::Operator op) {
    using enum schema::Builtin;
    if (!touches(op, [&](int32_t index) { return signed_.contains(index); })) {
      graph_.operators.push_back(std::move(op));
      return;
    }
    begin(op);
    const Builtin builtin = op.code.builtin;
    const std::optional<Support> support = support_of(builtin, Element::i8, 0);
    const bool has_plain_uint8 = touches(op, [&](int32_t index) {
      return tensor(index).element == schema::Scalar::uint8 && !signed_.contains(index);
    });
    if (!support || is_among(builtin, {CAST, L2_NORMALIZATION}) || has_plain_uint8 || op.inputs.empty() ||
        op.inputs[0] < 0 || op.outputs.empty()) {
      keep_unsigned(std::move(op));
      return;
    }
    for (std::vector<int32_t>* indices : {&op.inputs, &op.outputs}) {
      for (int32_t& index : *indices) index = signed_.contains(index) ? signed_[index] : index;
    }
    if (is_among(builtin,
                 {RELU, RELU6, RELU_0_TO_1, RELU_N1_TO_1, LEAKY_RELU, LOGISTIC, TANH, HARD_SWISH, GELU}) &&
        replaced_by_table(op, support->in_micro)) {
      return;
    }
    if (builtin == RESIZE_BILINEAR) return resize_in_float(op);
    if (builtin == AVERAGE_POOL_2D) return average_of_unsigned(op);
    if (builtin == CONCATENATION) rescale_parts(op);
    if (is_convolution(builtin) || is_among(builtin, {SUB, MUL, PRELU})) {
      out_.depart(Departure::Kind::rounding,
                  "The int8 kernel's multiplier differs from the uint8 kernel's in its last bits, so a rare "
                  "result is one step off.");
    }
    op.code.version = std::max(op.code.version, support->version);
    graph_.operators.push_back(std::move(op));
  }

  /// For an operator whose int8 form, if it has one, gives other results.
  void keep_unsigned(Document::Operator op) {
    // This one dequantizes its inputs itself, but in TFLite Micro takes only float.
    const bool takes_float = op.code.custom_name == "TFLite_Detection_PostProcess";
    for (int32_t& input : op.inputs) {
      if (!signed_.contains(input)) continue;
      const Term x = term(signed_[input]);
      input = (takes_float ? dequantized(out_, x) : converted(out_, x, unsigned_form(x.type))).tensor;
    }
    std::vector<std::pair<int32_t, int32_t>> results;
    for (int32_t& output : op.outputs) {
      if (!signed_.contains(output)) continue;
      const int32_t twin = signed_[output];
      output = graph_.add(tensor_of(tensor(twin).name + "/uint8", unsigned_form(term(twin).type)));
      results.emplace_back(output, twin);
    }
    if (!takes_float)
      out_.depart(Departure::Kind::runtime,
                  "These have no exact int8 form and stay uint8, which TFLite Micro may not run.");
    graph_.operators.push_back(std::move(op));
    for (const auto& [from, to] : results) add_quantize(from, to);
  }

  /// What the operator gives for each byte, as int8, with its operand and result in `element`.
  std::optional<Tensor> table_of(const Document::Operator& op, const Type& x, const Type& y,
                                 Element element) {
    return responses(shifted(x, element), [&](Emitter& trial, const Term& all) {
      return signed_form(trial, trial.add(op.code.builtin, {all},
                                          shifted(y, element).with_shape(all.type.shape), op.options));
    });
  }

  bool replaced_by_table(const Document::Operator& op, bool is_in_micro) {
    const Term x = term(op.inputs[0]);
    const Type y = term(op.outputs[0]).type;
    const std::optional<Tensor> table = table_of(op, x.type, y, Element::u8);
    if (!table || (is_in_micro && table == table_of(op, x.type, y, Element::i8))) return false;
    looked_up(out_, x, Term::of(*table));
    redirect_last(op.outputs[0]);
    return true;
  }

  /// Only the uint8 kernel rescales its inputs.
  void rescale_parts(Document::Operator& op) {
    const Type whole = term(op.outputs[0]).type;
    const Document::Operator single{.code = op.code,
                                    .options = Options::of(schema::Options::ConcatenationOptions, 0)};
    for (int32_t& input : op.inputs) {
      if (input < 0 || term(input).type.quantization == whole.quantization) continue;
      const std::optional<Tensor> table = table_of(single, term(input).type, whole, Element::u8);
      if (table) input = looked_up(out_, term(input), Term::of(*table)).tensor;
    }
  }

  /// The uint8 kernel blends in float, adds a half and truncates.
  void resize_in_float(const Document::Operator& op) {
    out_.depart(Departure::Kind::float_island,
                "Computed in float, as the uint8 kernel does. The int8 kernel is less precise.");
    const Term stored = applied(out_, Builtin::ADD, cast(out_, term(op.inputs[0]), Element::f32), 128);
    const Term blended =
        out_.add(op.code.builtin, {stored, term(op.inputs.at(1))},
                 {Element::f32, term(op.outputs[0]).type.shape}, op.options, op.code.version);
    const Term whole = applied(out_, Builtin::FLOOR, applied(out_, Builtin::ADD, blended, 0.5));
    cast(out_, applied(out_, Builtin::SUB, whole, 128), Element::i8);
    redirect_last(op.outputs[0]);
  }

  /// Ties go away from a stored 0, so the pool must see the uint8 values. They fit int16.
  void average_of_unsigned(const Document::Operator& op) {
    const auto as_int16 = [&](int32_t index) {
      Document::Tensor wide = tensor(index);
      wide.name += "/int16";
      wide.element = schema::Scalar::int16;
      wide.buffer = 0;
      wide.quantization.zero_points.at(0) += 128;
      return graph_.add(std::move(wide));
    };
    Document::Operator pool = op;
    pool.code.version = 3;
    pool.inputs = {as_int16(op.inputs[0])};
    pool.outputs = {as_int16(op.outputs[0])};
    add_quantize(op.inputs[0], pool.inputs[0]);
    graph_.operators.back().code.version = 2;
    graph_.operators.push_back(pool);
    add_quantize(pool.outputs[0], op.outputs[0]);
  }

  Document& document_;
  Emitter out_;
  Document::Subgraph& graph_;
  std::map<int32_t, Tensor> centred_;
  /// The int8 tensor for each that was uint8.
  std::map<int32_t, int32_t> signed_;
  std::map<uint32_t, uint32_t> flipped_buffers_;
};

}  // namespace

std::vector<Departure> shift_to_int8(Document& document) { return SignShift(document).apply(); }

}  // namespace rq::tflite
