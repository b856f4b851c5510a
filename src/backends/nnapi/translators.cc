#include "backends/nnapi/translators.h"

namespace rq::nnapi {

Translator translator_for(const Node& node) {
  static constexpr std::pair<std::string_view, Translator> translators[] = {
      {"average_pool", write_average_pool},
      {"binary", write_binary},
      {"clip", write_clip},
      {"concat", write_concat},
      {"conv", write_conv},
      {"conv_transpose", write_conv_transpose},
      {"depth_to_space", write_depth_to_space},
      {"dequantize", write_dequantize},
      {"fixed_point_softmax", write_fixed_point_softmax},
      {"gather", write_gather},
      {"lookup", write_lookup},
      {"matmul", write_matmul},
      {"max_pool", write_max_pool},
      {"pad", write_pad},
      {"quantize", write_quantize},
      {"quantized_add", write_quantized_add},
      {"quantized_mul", write_quantized_mul},
      {"quantized_prelu", write_quantized_prelu},
      {"reduce", write_reduce},
      {"requantize", write_requantize},
      {"resize", write_resize},
      {"slice", write_slice},
      {"softmax", write_softmax},
      {"space_to_depth", write_space_to_depth},
      {"split", write_split},
      {"table_softmax", write_table_softmax},
      {"transpose", write_transpose},
      {"unary", write_unary},
  };
  if (node.op.kind() == Kind::view) return write_view;
  for (const auto& [name, translator] : translators) {
    if (name == node.op.name()) return translator;
  }
  refuse_operator(node.op.name());
}

void refuse_operator(std::string_view what) {
  refuse("operator", rq::format("the NNAPI back end has no operation for {}", what),
         "move it to the start or the end of the model, where it causes no split");
}

}  // namespace rq::nnapi
