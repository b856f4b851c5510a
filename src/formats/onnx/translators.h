// The table from ONNX's operators to ours. Each family's file lists its own.
#pragma once

#include "formats/onnx/node_reader.h"

namespace rq::onnx {

inline constexpr std::string_view microsoft = "com.microsoft";

/// A value for each of the node's outputs. The list may stop short of those that nothing reads.
using Outputs = std::vector<ValueId>;

struct Translator {
  std::string_view op_type;
  Outputs (*translate)(NodeReader& node);
  /// The forms that are refused, for the operator table in the documentation.
  std::string_view refused{};
  std::string_view domain{};
};

/// Sorted by domain, then by operator.
std::span<const Translator> translators();
/// Null if there is none.
const Translator* find_translator(std::string_view domain, std::string_view op_type);

std::vector<Translator> activation_translators();
std::vector<Translator> arithmetic_translators();
std::vector<Translator> attention_translators();
std::vector<Translator> einsum_translators();
std::vector<Translator> embedding_translators();
std::vector<Translator> fused_layer_translators();
std::vector<Translator> grid_sample_translators();
std::vector<Translator> indexing_translators();
std::vector<Translator> layer_translators();
std::vector<Translator> normalization_translators();
std::vector<Translator> qoperator_translators();
std::vector<Translator> quantization_translators();
std::vector<Translator> recurrent_translators();
std::vector<Translator> reduction_translators();
std::vector<Translator> shape_translators();
std::vector<Translator> transformer_translators();

}  // namespace rq::onnx
