#include "backends/c/emitters/emitters.h"

namespace rq::c {

void emit(Site& site) {
  // The special before the general.
  static constexpr bool (*emitters[])(Site&) = {
      emit_view,     emit_quantize,     emit_dequantize, emit_requantize,          emit_product,
      emit_max_pool, emit_average_pool, emit_add,        emit_fixed_point_softmax, emit_table_softmax,
      emit_concat,
  };
  for (const auto emitter : emitters) {
    if (emitter(site)) return;
  }
  const std::string operands = site.has(0) ? " on " + to_text(site.type(0).element) : "";
  site.refuse("no-kernel", rq::format("there is no C kernel for {}{}", site.node().op.name(), operands),
              "quantize the operator, or cut it from the model and do its work in the firmware");
}

bool emit_view(Site& site) {
  if (site.node().op.kind() != Kind::view) return false;
  site.view();
  return true;
}

}  // namespace rq::c
