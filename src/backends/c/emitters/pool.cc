#include "ops/nn/pool.h"

#include "backends/c/emitters/emitters.h"
#include "backends/c/emitters/numbers.h"
#include "backends/c/emitters/windows.h"

namespace rq::c {
namespace {

template <class Pool>
bool emit_float_pool(EmitContext& context, const Pool& pool, bool averages, bool counts_padding) {
  const ImageGeometry window(context, pool.window, pool.kernel);
  const auto [min, max] = bounds_of(pool.clamp, DType::f32);
  const std::string geometry = window.record(context);
  const std::string how = context.record("pooling", "rq_float_pooling",
                                         {{"averages", averages},
                                          {"counts_padding", counts_padding},
                                          {"rows_end", window.rows.input + window.rows.after},
                                          {"columns_end", window.columns.input + window.columns.after},
                                          {"min", min},
                                          {"max", max}});
  window.call(context, "rq_float_pool", {geometry, how}, {}, ImageGeometry::Order::by_channel);
  return true;
}

bool emit_max_pool(EmitContext& context, const ops::MaxPool& pool) {
  if (pool.layout != ops::Layout::channels_last) return false;
  if (context.dtype(0) == DType::f32) return emit_float_pool(context, pool, false, false);
  if (!fits_int32(context.result_element())) return false;
  const ImageGeometry window(context, pool.window, pool.kernel);
  window.call(context, "rq_max_pool_" + tag(context.dtype(0)),
              {window.record(context), context.output(pool.clamp)}, {}, ImageGeometry::Order::by_channel);
  return true;
}

bool emit_average_pool(EmitContext& context, const ops::AveragePool& pool) {
  if (pool.layout != ops::Layout::channels_last) return false;
  if (context.dtype(0) == DType::f32) return emit_float_pool(context, pool, true, pool.counts_padding);
  if (!fits_int32(context.result_element())) return false;
  const ImageGeometry window(context, pool.window, pool.kernel);
  const Type& x = context.type(0);
  const Type& y = context.result_type();
  const ops::Rescale& rescale = pool.rescale;
  const IntegerRange bounds = pool.clamp.range(y.dtype);
  const std::string geometry = window.record(context);
  const std::string average = context.record(
      "average", "rq_average",
      {{"origin", rescale ? x.quantization.zero_point() : pool.origin},
       {"counts_padding", pool.counts_padding},
       {"rows_end", window.rows.input + window.rows.after},
       {"columns_end", window.columns.input + window.columns.after},
       {"multiplier", literal(rescale ? rescale.at(0) : Multiplier{}, rescale.rounding)},
       {"output: zero point, min, max",
        braced({rescale ? y.quantization.zero_point() : pool.origin, bounds.min, bounds.max})}});
  const DType sum = pool.kernel.product() < 1 << 15 ? DType::i32 : DType::i64;
  window.call(context,
              rq::format("rq_average_pool_{}_{}_{}_{}", tag(x.dtype), tag(sum),
                         rescale ? tag(rescale.rounding) : "plain", tag(y.dtype)),
              {geometry, average}, {}, ImageGeometry::Order::by_channel);
  return true;
}

}  // namespace

void register_pool(EmitterTable& table) {
  table.add(emit_max_pool);
  table.add(emit_average_pool);
}

}  // namespace rq::c
