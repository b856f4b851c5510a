// LUTs. One of 16 bits takes 128 KiB, so a formula replaces it if one gives every entry exactly.
#include "ops/quant/lookup.h"

#include <bit>
#include <cmath>

#include "backends/c/emitters/emitters.h"
#include "backends/c/emitters/numbers.h"
#include "numerics/fixed_point_activations.h"
#include "numerics/rounding.h"

namespace rq::c {
namespace {

constexpr int64_t lut_size = 65536;

struct SigmoidFunction {
  std::string_view name;
  int32_t (*function)(int64_t);
};

/// Matches the LUT against TFLite's logistic and tanh, at the input's scale and at the nearest power of two.
bool emit_as_sigmoid(EmitContext& context, const std::vector<int64_t>& lut) {
  const Quantization& x = context.type(0).quantization;
  if (context.dtype(0) != DType::i16 || context.result_element() != DType::i16 || x.scale() <= 0)
    return false;
  for (const SigmoidFunction sigmoid : {SigmoidFunction{"logistic", fixed_point::logistic_16},
                                        SigmoidFunction{"tanh", fixed_point::tanh_16}}) {
    for (const float scale : {x.scale(), std::exp2(std::round(std::log2(x.scale())))}) {
      const fixed_point::SigmoidUnits units(scale);
      const auto gives = [&](int32_t place) {
        return saturate<int16_t>(sigmoid.function(units(place + INT16_MIN - x.zero_point()))) == lut[place];
      };
      int32_t place = 0;
      while (place < lut_size && gives(place)) ++place;
      if (place < lut_size) continue;
      context.call(rq::format("rq_sigmoid_{}", sigmoid.name),
                   {context.operand(0), context.result(), context.elementwise({0}), x.zero_point(),
                    units.factor, units.shift, sigmoid_table(context)});
      return true;
    }
  }
  return false;
}

/// Approximates a LUT by linear interpolation between every 128th entry, as rq_between does.
class InterpolatedLut {
 public:
  static constexpr int64_t spacing = 128;

  InterpolatedLut(const std::vector<int64_t>& lut, IntegerRange range) : lut_(lut) {
    for (int64_t place = 0; place < lut_size; place += spacing) samples_.push_back(lut[place]);
    // The last sample lies just past the LUT. Extrapolate it, and try the neighbours for an exact fit.
    const int64_t guess = lut.back() + (lut.back() - samples_.back()) / (spacing - 1);
    samples_.push_back(range.clamp(guess));
    for (int64_t last = guess - 2; last <= guess + 2 && errors_from(lut_size - spacing) != IntegerRange{};
         ++last)
      samples_.back() = range.clamp(last);
  }

  const std::vector<int64_t>& samples() const { return samples_; }

  int64_t error(int64_t place) const {
    const int64_t* low = &samples_[place / spacing];
    return lut_[place] - (low[0] + shift_ties_up((low[1] - low[0]) * (place % spacing), 7));
  }

  /// The range of the errors from entry `first` on. It includes 0, since there is no error at a sample.
  IntegerRange errors_from(int64_t first) const {
    IntegerRange range;
    for (int64_t place = first; place < lut_size; ++place)
      range = {std::min(range.min, error(place)), std::max(range.max, error(place))};
    return range;
  }

 private:
  const std::vector<int64_t>& lut_;
  std::vector<int64_t> samples_;
};

/// Stores samples, and the error of each entry if there is any. TFLite builds its other LUTs by the same
/// interpolation, so they have none. The errors of a smooth ONNX function take only a few bits.
bool emit_interpolated(EmitContext& context, const std::vector<int64_t>& lut) {
  const DType from = context.dtype(0);
  const DType to = context.result_element();
  const InterpolatedLut interpolated(lut, range_of(to));
  const IntegerRange errors = interpolated.errors_from(0);
  const auto needed = static_cast<unsigned>(std::bit_width(static_cast<uint64_t>(errors.max - errors.min)));
  const int64_t bits = std::bit_ceil(needed);
  if (bits >= 8 * bytes_of(to)) return false;

  std::vector<Expression> arguments = {context.operand(0), context.result(), context.elementwise({0}),
                                       context.array("samples", to, interpolated.samples()),
                                       range_of(from).min};
  if (needed > 0) {
    std::vector<int64_t> fields(static_cast<size_t>(lut_size * bits / 8));
    for (int64_t place = 0; place < lut_size; ++place)
      fields[place * bits / 8] |= (interpolated.error(place) - errors.min) << (place * bits % 8);
    arguments.insert(arguments.end(), {context.array("misses", DType::u8, fields), bits, errors.min});
  }
  context.call(rq::format("rq_interpolate_{}{}_{}", needed > 0 ? "exactly_" : "", tag(from), tag(to)),
               arguments);
  return true;
}

bool emit_lookup(EmitContext& context) {
  const DType from = context.dtype(0);
  const DType to = context.result_element();
  const Tensor* lut = context.constant(1);
  if (lut != nullptr && bits_of(from) == 16 && is_narrow_integer(to)) {
    const std::vector<int64_t> entries = lut->view().integers();
    if (emit_as_sigmoid(context, entries) || emit_interpolated(context, entries)) return true;
  }
  const IntegerRange domain = range_of(from);
  std::vector<Expression> arguments = {
      context.operand(0), context.result(), context.elementwise({0}),
      lut != nullptr ? context.array("table", lut->view()) : context.operand(1), domain.min};
  const bool fills_bytes = bits_of(from) >= 8;
  if (!fills_bytes) arguments.emplace_back(domain.max);
  context.call(rq::format("rq_lookup_{}{}_{}", fills_bytes ? "bytes_" : "", tag(from), tag(to)), arguments);
  return true;
}

}  // namespace

void register_lookup(EmitterTable& table) { table.add<ops::Lookup>(emit_lookup); }

}  // namespace rq::c
