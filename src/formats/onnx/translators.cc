#include "formats/onnx/translators.h"

namespace rq::onnx {
namespace {

bool sorts_before(const Translator& a, const Translator& b) {
  return std::pair(a.domain, a.op_type) < std::pair(b.domain, b.op_type);
}

}  // namespace

std::span<const Translator> translators() {
  static const std::vector<Translator> all = [] {
    std::vector<Translator> table;
    for (const auto family :
         {activation_translators, arithmetic_translators, attention_translators, einsum_translators,
          embedding_translators, fused_layer_translators, grid_sample_translators, indexing_translators,
          layer_translators, normalization_translators, qoperator_translators, quantization_translators,
          recurrent_translators, reduction_translators, shape_translators, transformer_translators}) {
      for (const Translator& translator : family()) table.push_back(translator);
    }
    std::sort(table.begin(), table.end(), sorts_before);
    return table;
  }();
  return all;
}

const Translator* find_translator(std::string_view domain, std::string_view op_type) {
  const std::span<const Translator> all = translators();
  const Translator wanted{.op_type = op_type, .translate = nullptr, .domain = domain};
  const auto found = std::lower_bound(all.begin(), all.end(), wanted, sorts_before);
  return found == all.end() || sorts_before(wanted, *found) ? nullptr : &*found;
}

}  // namespace rq::onnx
