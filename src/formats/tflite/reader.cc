#include "formats/tflite/reader.h"

#include <map>

#include "formats/tflite/translation.h"

namespace rq {
namespace tflite {
namespace {

/// Null for an operator that we lack.
Translator translator_for(const schema::OperatorCode& code) {
  static const std::map<schema::Builtin, Translator> table = [] {
    std::map<schema::Builtin, Translator> all;
    for (const Translators& family :
         {activation_translators(), binary_translators(), conversion_translators(), image_translators(),
          joining_translators(), product_translators(), reduction_translators(), selection_translators(),
          shape_translators()}) {
      for (const TranslatorEntry& entry : family) all.emplace(entry.builtin, entry.translate);
    }
    return all;
  }();
  if (builtin_of(code) == schema::Builtin::CUSTOM) {
    // The file gives its results as constants.
    if (flatbuffers::GetStringView(code.custom_name()) == decode_operator_name) return [](Translation&) {};
    const bool is_known = flatbuffers::GetStringView(code.custom_name()) == "TFLite_Detection_PostProcess";
    return is_known ? detection_post_process : nullptr;
  }
  const auto found = table.find(builtin_of(code));
  return found == table.end() ? nullptr : found->second;
}

class Reader {
 public:
  explicit Reader(const Bytes& bytes) : file_(bytes), values_(file_, graph_) {}

  ModelFile read() && {
    read_inputs();
    for (flatbuffers::uoffset_t i = 0; i < length_of(file_.main().operators()); ++i) read_operator(i);
    unsupported_.report();
    read_outputs();
    graph_.tidy();
    return {.graph = std::move(graph_), .format = "TFLite", .warnings = file_.warnings()};
  }

 private:
  void read_inputs() {
    for (const int32_t tensor : span_of(file_.main().inputs())) {
      try {
        values_.define_input(tensor);
      } catch (const Unsupported& reason) {
        unsupported_.add({file_.name_of(tensor), "input"}, reason.what());
      }
    }
  }

  void read_outputs() {
    require(length_of(file_.main().outputs()) > 0, "the model has no outputs");
    for (const int32_t tensor : span_of(file_.main().outputs())) {
      graph_.add_output(file_.name_of(tensor), values_.read(tensor));
    }
  }

  /// Operators have no names, so each goes by that of its first output.
  Origin origin_of(const schema::Operator& op, uint32_t position) {
    const schema::OperatorCode& code = file_.code_of(op);
    const schema::Builtin builtin = builtin_of(code);
    std::string kind = schema::EnumNameBuiltin(builtin);
    if (builtin == schema::Builtin::CUSTOM && length_of(code.custom_name()) > 0)
      kind = code.custom_name()->str();
    if (kind.empty()) kind = rq::format("builtin {}", static_cast<int>(builtin));
    const std::span<const int32_t> outputs = span_of(op.outputs());
    file_.charge(std::ssize(kind) + 4 * (length_of(op.inputs()) + std::ssize(outputs)));
    return {outputs.empty() ? rq::format("operator_{}", position) : file_.name_of(outputs[0]), kind};
  }

  void read_operator(uint32_t position) {
    const schema::Operator& op = *file_.main().operators()->Get(position);
    const Origin origin = in_context([&] { return rq::format("operator {}", position); },
                                     [&] { return origin_of(op, position); });
    if (translate(op, origin)) return;
    for (const int32_t tensor : span_of(op.outputs())) values_.define_unknown(tensor);
  }

  bool translate(const schema::Operator& op, const Origin& origin) {
    const Translator translator = translator_for(file_.code_of(op));
    if (translator == nullptr) {
      unsupported_.add(origin);
      return false;
    }
    try {
      Translation translation(values_, op, origin);
      translator(translation);
      return true;
    } catch (const Unsupported& reason) {
      unsupported_.add(origin, reason.what());
    } catch (const Error& error) {
      // Behind an operator that we lack, the declared types may be mere placeholders.
      if (unsupported_.empty()) throw_in_node(origin, error);
    }
    return false;
  }

  /// The solver names the node in its own messages.
  [[noreturn]] static void throw_in_node(const Origin& origin, const Error& error) {
    const std::string place = describe(Node{.op = {}, .origins = {origin}});
    const std::string_view message = error.what();
    throw Error(message.starts_with(place) ? std::string(message) : place + ": " + error.what());
  }

  File file_;
  Graph graph_;
  Values values_;
  UnsupportedNodes unsupported_;
};

}  // namespace
}  // namespace tflite

bool is_tflite(const Bytes& bytes) {
  return bytes.size() >= 8 && bytes.text().substr(4, 4) == tflite::schema::ModelIdentifier();
}

ModelFile read_tflite(const Bytes& bytes) {
  require(is_tflite(bytes), "not a TFLite file: it lacks the identifier TFL3");
  return tflite::Reader(bytes).read();
}

}  // namespace rq
