#include "numerics/fixed_point_table.h"

#include "numerics/rounding.h"

namespace rq::fixed_point {
namespace {

constexpr InterpolatedTable::Encoding signed_unit{.scale = 2.0F / 65535};

}  // namespace

InterpolatedTable::InterpolatedTable(FunctionRef<float(float)> function, Encoding input, Encoding output) {
  const auto real = [](Encoding encoding, int32_t stored) {
    return encoding.scale * static_cast<float>(stored - encoding.zero_point);
  };
  const float first = real(input, INT16_MIN);
  const float last = real(input, INT16_MAX);
  const float step = (last - first) / 512;
  const float steps_per_unit = 65536 / (real(output, INT16_MAX) - real(output, INT16_MIN));
  const auto exact = [&](float x) { return function(x) * steps_per_unit; };

  for (int i = 0; i < 512; ++i) {
    // Each sample takes on half of the error that interpolation would make midway to the next.
    const float x = first + static_cast<float>(i) * step;
    const float sample = std::round(exact(x));
    const float interpolated = std::round((exact(first + static_cast<float>(i + 1) * step) + sample) / 2);
    const float error = interpolated - std::round(exact(x + step / 2));
    samples_[i] = saturate<int16_t>(whole_to_integer(sample - std::round(error / 2)));
  }
  samples_.back() = saturate<int16_t>(round_ties_away(exact(last)));
}

int32_t InterpolatedTable::operator()(int16_t x) const {
  const int i = 256 + (x >> 7);
  return samples_[i] + shift_ties_up((samples_[i + 1] - samples_[i]) * (x & 127), 7);
}

// Rounding the double result makes the table the same under every C library.
const InterpolatedTable& softmax_exp_table() {
  static const InterpolatedTable table([](float x) { return static_cast<float>(std::exp(double{x})); },
                                       {10.0F / 65535, INT16_MAX}, signed_unit);
  return table;
}

const InterpolatedTable& softmax_reciprocal_table() {
  static const InterpolatedTable table([](float x) { return 1 / (1 + x); }, {1.0F / 65535, INT16_MIN},
                                       signed_unit);
  return table;
}

}  // namespace rq::fixed_point
