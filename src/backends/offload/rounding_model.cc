#include "backends/offload/rounding_model.h"

#include <cmath>

#include "ir/type_inference.h"

namespace rq {
namespace {

/// Nearly all of a quantized network's values are bytes, and this loop is vectorized.
template <class Byte>
Deviation deviation_of_bytes(std::span<const Byte> expected, std::span<const Byte> found) {
  int largest = 0;
  int64_t squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const int difference = std::abs(found[i] - expected[i]);
    largest = std::max(largest, difference);
    squares += static_cast<int64_t>(difference * difference);
  }
  return {static_cast<double>(largest),
          std::sqrt(static_cast<double>(squares) / static_cast<double>(expected.size())), 255};
}

template <class Expected, class Found>
Deviation deviation_of_numbers(int64_t count, const Expected& expected_at, const Found& found_at) {
  Deviation deviation;
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double expected = expected_at(i);
    if (!std::isfinite(expected)) continue;
    const double found = found_at(i);
    const double difference = std::isfinite(found) ? std::abs(found - expected) : INFINITY;
    deviation.largest = std::max(deviation.largest, difference);
    deviation.magnitude = std::max(deviation.magnitude, std::abs(expected));
    squares += difference * difference;
  }
  deviation.root_mean_square = std::sqrt(squares / static_cast<double>(count));
  return deviation;
}

/// Flipping the sign bit puts int8 in the order of uint8, so one loop serves both.
void move_bytes(const View& view, const std::array<int, 32>& moves, std::minstd_rand& random) {
  const int sign = view.dtype() == DType::i8 ? 0x80 : 0;
  uint32_t bits = 0;
  for (size_t i = 0; uint8_t& stored : view.as<uint8_t>()) {
    bits = i++ % 6 == 0 ? static_cast<uint32_t>(random()) : bits >> 5;
    const int value = stored ^ sign;
    // A value at an end of the range was most likely clamped from well beyond it, as by a ReLU.
    const bool stays = (value == 0 || value == 255) && bits % 32 >= 4;
    stored = static_cast<uint8_t>(std::clamp(value + (stays ? 0 : moves[bits % 32]), 0, 255) ^ sign);
  }
}

}  // namespace

Deviation Deviation::between(const Tensor& expected, const Tensor& found) {
  const ConstView a = expected.view();
  const ConstView b = found.view();
  if (a.size() == 0) return {};
  if (a.dtype() == DType::u8) return deviation_of_bytes(a.as<uint8_t>(), b.as<uint8_t>());
  if (a.dtype() == DType::i8) return deviation_of_bytes(a.as<int8_t>(), b.as<int8_t>());
  if (a.dtype() == DType::f32) {
    return deviation_of_numbers(
        a.size(), [x = a.as<float>()](int64_t i) { return x[i]; },
        [x = b.as<float>()](int64_t i) { return x[i]; });
  }
  return deviation_of_numbers(
      a.size(), [&](int64_t i) { return a.number(i); }, [&](int64_t i) { return b.number(i); });
}

void Deviation::widen(const Deviation& other) {
  largest = std::max(largest, other.largest);
  root_mean_square = std::max(root_mean_square, other.root_mean_square);
  magnitude = std::max(magnitude, other.magnitude);
}

bool has_nan(const Tensor& tensor) {
  const ConstView view = tensor.view();
  if (view.dtype() == DType::f32)
    return std::ranges::any_of(view.as<float>(), [](float x) { return std::isnan(x); });
  for (int64_t i = 0; is_float(view.dtype()) && i < view.size(); ++i) {
    if (std::isnan(view.number(i))) return true;
  }
  return false;
}

RoundingModel::Arithmetic RoundingModel::arithmetic_of(ValueId result) const {
  const Type& type = graph_.type(result);
  const Node& node = *graph_.producer(result);
  if (is_float(type.dtype)) return Arithmetic::in_floats;
  // An accelerator may accumulate an integer GEMM in float.
  if (bits_of(type.dtype) > 16 && macs_of(graph_, node) > 0) return Arithmetic::in_floats;
  if (type.quantization) return Arithmetic::in_steps;
  // Dynamically quantized integers have no scale in their type, but are rounded like any others.
  const bool is_narrow = is_narrow_integer(type.dtype);
  const bool reads_floats =
      std::ranges::any_of(node.reads(), [&](ValueId read) { return is_float(graph_.type(read).dtype); });
  return is_narrow && reads_floats ? Arithmetic::in_steps : Arithmetic::exact;
}

double RoundingModel::cancellation_in(ValueId result) const {
  const Type& x = graph_.type(graph_.producer(result)->operands[0]);
  return 0x1p-22 * std::abs(x.quantization.scale() * static_cast<double>(x.quantization.zero_point()));
}

double RoundingModel::tolerance(ValueId result, const Deviation& deviation) const {
  const DType dtype = graph_.type(result).dtype;
  const double in_floats = std::max(precision_, dtype == DType::f16 ? 0x1p-9 : 0) * deviation.magnitude;
  switch (arithmetic_of(result)) {
    case Arithmetic::in_steps: return std::floor(1 + in_floats);
    // A device may flush subnormal numbers, or approximate a function near its zero by a difference.
    case Arithmetic::in_floats: return in_floats + precision_ * 0x1p-10 + cancellation_in(result);
    case Arithmetic::exact: break;
  }
  return 0;
}

Tensor RoundingModel::perturbed(ValueId result, const Tensor& exact) {
  const Arithmetic arithmetic = arithmetic_of(result);
  const Kind kind = graph_.producer(result)->op.kind();
  if (arithmetic == Arithmetic::exact || kind == Kind::view || kind == Kind::movement) return exact;

  constexpr std::array<std::array<int, 4>, 3> patterns = {{{-1, 0, 0, 1}, {0, 0, 1, 1}, {0, 0, -1, -1}}};
  const std::array<int, 4>& pattern = patterns[random_() % patterns.size()];
  std::array<int, 32> moves{};
  for (size_t i = 0; i < moves.size(); ++i) moves[i] = pattern[i % pattern.size()];

  const ConstView from = exact.view();
  return Tensor::make(exact.type(), [&](const View& view) {
    view.copy(0, from, 0, from.size());
    if (is_8_bit(view.dtype())) return move_bytes(view, moves, random_);
    const double relative = view.dtype() == DType::f16 ? std::max(precision_, 0x1p-10) : precision_;
    for (int64_t i = 0; i < view.size(); ++i) {
      const double value = from.number(i);
      const double step = arithmetic == Arithmetic::in_steps ? 1 : relative * std::abs(value);
      if (std::isfinite(value)) view.set_number(i, value + step * moves[random_() % moves.size()]);
    }
  });
}

}  // namespace rq
