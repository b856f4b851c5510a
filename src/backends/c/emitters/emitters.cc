#include "backends/c/emitters/emitters.h"

namespace rq::c {

void emit(Site& site) {
  // The special before the general.
  static constexpr bool (*emitters[])(Site&) = {
      emit_view,
      emit_quantize,
      emit_dequantize,
      emit_requantize,
      emit_product,
      emit_max_pool,
      emit_average_pool,
      emit_add,
      emit_fixed_point_softmax,
      emit_table_softmax,
      emit_concat,
      emit_reduce,
      emit_arg_extreme,
      emit_cumulative_sum,
      emit_float_softmax,
      emit_log_softmax,
      emit_l2_normalize,
      emit_suppression,
      emit_quantize_by_runs,
      emit_dequantize_by_runs,
      emit_requantize_by_runs,
      emit_dynamic_quantize,
      emit_quantized_pair,
      emit_binary,
      emit_where,
      emit_unary,
      emit_clip,
      emit_cast,
      emit_float_pool,
      emit_lookup,
      emit_lstm,
      emit_strided_copy,
      emit_pixel_blocks,
      emit_pad,
      emit_tile,
      emit_nearest_resize,
      emit_gather,
      emit_gather_elements,
      emit_gather_nd,
      emit_scatter_nd,
      emit_plain_conv,
      emit_plain_matmul,
      emit_linear_resize,
  };
  for (const auto emitter : emitters) {
    if (emitter(site)) return;
  }
  const std::string operands = site.has(0) ? " on " + to_text(site.type(0).element) : "";
  refuse("operator", rq::format("there is no C kernel for {}{}", site.node().op.name(), operands),
         "quantize the operator, or cut it from the model and do its work in the firmware");
}

bool emit_view(Site& site) {
  if (site.node().op.kind() != Kind::view) return false;
  // A constant is in flash, and its readers expect a result in the arena.
  site.constant(0) == nullptr ? site.view() : site.copy_part(0, 0);
  return true;
}

}  // namespace rq::c
