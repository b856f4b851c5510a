// Quantize, dequantize and requantize with a scale for each position on an axis.
#include "backends/c/emitters/emitters.h"
#include "backends/c/emitters/loops.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/strided.h"

namespace rq::c {

bool emit_channel_conversion(Site& site) {
  const auto* quantize = site.op<ops::Quantize>();
  const auto* requantize = site.op<ops::Requantize>();
  if (quantize == nullptr && requantize == nullptr && site.op<ops::Dequantize>() == nullptr) return false;
  const Type& x = site.type(0);
  const Type& y = site.result_type();
  const Quantization& pairs = (quantize != nullptr ? y : x).quantization;
  const auto is_usual = [](Element element) { return element == Element::f32 || fits_int32(element); };
  if (site.node().reads().size() > 1 || !pairs.is_per_axis() || !is_usual(x.element) || !is_usual(y.element)) return false;
  if (quantize != nullptr && x.element != Element::f32) return false;

  const ops::AxisSplit split(x.extents(), pairs.axis());
  const auto scales = [&] { return site.array("scales", Tensor::list(pairs.scales()).view()); };
  const auto zero_point = [&](const std::string& channel) {
    const IntegerRange range = pairs.zero_point_range();
    if (range.min == range.max) return std::to_string(range.min);
    return rq::format("{}[{}]", site.array("zero_points", Tensor::list(pairs.zero_points()).view()), channel);
  };
  if (x.byte_count() >= y.byte_count()) site.may_overlap(0);
  write_loops(site, {split.outer, split.length}, [&](const Position& position) {
    const std::string& channel = position.indices[1];
    const std::string from = position.address(site.operand(0), {split.length * split.inner, split.inner});
    const std::string to = position.address(site.result(), {split.length * split.inner, split.inner});
    if (quantize != nullptr) {
      const IntegerRange range = quantize->clamp.range(y.element);
      site.line(rq::format("const rq_output output = {};", braced({zero_point(channel), range.min, range.max})));
      site.call("rq_quantize_" + tag(y.element), {from, to, split.inner, rq::format("{}[{}]", scales(), channel),
                                                  quantize->ties == ops::Ties::away, "&output"});
    } else if (requantize != nullptr) {
      ops::Rescale rescale = requantize->rescale;
      if (!rescale) rescale.multipliers = {Multiplier::exactly(1)};
      const int64_t step = rescale.multipliers.size() > 1 ? 1 : 0;
      site.call(rq::format("rq_requantize_{}_{}_{}", tag(x.element), tag(rescale.rounding), tag(y.element)),
                {from, to, split.inner, zero_point(channel), position.address(site.multipliers("multipliers", rescale), {0, step}),
                 site.output(requantize->clamp)});
    } else {
      site.call("rq_dequantize_" + tag(x.element),
                {from, to, split.inner, rq::format("{}[{}]", scales(), channel), zero_point(channel)});
    }
  });
  return true;
}

}  // namespace rq::c
