#include "formats/tflite/operators.h"

#include "formats/tflite/translation.h"

namespace rq::tflite {

#include "formats/tflite/BuiltinTable.inc"
#include "formats/tflite/CustomTable.inc"

namespace {

/// The file gives its results as constants.
void skip_decode(Translation& node) {
  for (int i = 0; i < node.input_count(); ++i) node.ignore_input(i);
}

template <class Table>
BuiltinReader registered(const typename Table::key_type& key) {
  static const Table table = [] {
    Table all;
    register_all(all);
    return all;
  }();
  const auto found = table.find(key);
  return found == table.end() ? nullptr : found->second;
}

/// Null for an operator that we lack.
BuiltinReader translator_for(const schema::OperatorCode& code) {
  if (builtin_of(code) != schema::Builtin::CUSTOM) return registered<BuiltinTable>(builtin_of(code));
  const std::string_view name = flatbuffers::GetStringView(code.custom_name());
  return name == decode_operator_name ? skip_decode : registered<CustomTable>(name);
}

/// Operators have no names, so each goes by that of its first output.
Origin origin_of(File& file, const schema::Operator& op, uint32_t position) {
  const schema::OperatorCode& code = file.code_of(op);
  const schema::Builtin builtin = builtin_of(code);
  std::string kind = schema::EnumNameBuiltin(builtin);
  if (builtin == schema::Builtin::CUSTOM && length_of(code.custom_name()) > 0)
    kind = code.custom_name()->str();
  if (kind.empty()) kind = rq::format("builtin {}", static_cast<int>(builtin));
  const std::span<const int32_t> outputs = span_of(op.outputs());
  file.charge(std::ssize(kind) + 4 * (length_of(op.inputs()) + std::ssize(outputs)));
  return {outputs.empty() ? rq::format("operator_{}", position) : file.name_of(outputs[0]), kind};
}

bool translate(TensorValues& values, const schema::Operator& op, const Origin& origin) {
  UnsupportedNodes& refused = values.reading().unsupported;
  const BuiltinReader translator = translator_for(values.file().code_of(op));
  if (translator == nullptr) {
    refused.add(origin);
    return false;
  }
  try {
    Translation translation(values, op, origin);
    translator(translation);
    translation.finish();
    return true;
  } catch (const Unsupported& reason) {
    refused.add(origin, reason.diagnostic.reason);
  } catch (const Error& error) {
    // Behind an operator that we lack, the declared types may be mere placeholders.
    if (refused.empty()) fail_in_node(origin, error);
  }
  return false;
}

}  // namespace

void read_operators(TensorValues& values) {
  File& file = values.file();
  for (uint32_t position = 0; position < length_of(file.main().operators()); ++position) {
    const schema::Operator& op = *file.main().operators()->Get(position);
    const Origin origin = in_context([&] { return rq::format("operator {}", position); },
                                     [&] { return origin_of(file, op, position); });
    if (translate(values, op, origin)) continue;
    for (const int32_t tensor : span_of(op.outputs())) values.define_unknown(tensor);
  }
}

}  // namespace rq::tflite
