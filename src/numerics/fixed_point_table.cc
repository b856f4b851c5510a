#include "numerics/fixed_point_table.h"

#include "numerics/rounding.h"

namespace rq::fixed_point {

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

}  // namespace rq::fixed_point
