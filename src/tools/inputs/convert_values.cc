#include "tools/inputs/convert_values.h"

#include <cmath>

#include "base/error.h"
#include "numerics/rounding.h"

namespace rq {
namespace {

/// Calls `visit(index, scale, zero_point)` for each element of a quantized view.
void for_each_quantized(const ConstView& view, const auto& visit) {
  const Quantization& quantization = view.quantization();
  if (quantization.is_per_tensor()) {
    const float scale = quantization.scale();
    const int32_t zero_point = quantization.zero_point();
    for (int64_t index = 0; index < view.size(); ++index) visit(index, scale, zero_point);
    return;
  }
  for_each_position(view.extents(), [&](const Extents& position, int64_t index) {
    const int64_t pair = quantization.index_at(position, view.extents());
    visit(index, quantization.scale(pair), quantization.zero_point(pair));
  });
}

Converted quantize_values(const ConstView& from, const Type& type) {
  const IntegerRange range = range_of(type.dtype);
  Clipping clipping;
  Tensor tensor = Tensor::make(type, [&](const View& to) {
    for_each_quantized(to, [&](int64_t index, float scale, int32_t zero_point) {
      const float real = from.dtype() == DType::f32 ? from.as<float>()[static_cast<size_t>(index)]
                                                    : static_cast<float>(from.number(index));
      if (std::isnan(real)) fail("element {} is NaN, which {} cannot hold", index, encoding_text(type));
      const int64_t stored = zero_point + round_ties_even(real / scale);
      clipping.add(real, stored, zero_point, range);
      to.set_integer(index, range.clamp(stored));
    });
  });
  return {std::move(tensor), clipping};
}

[[noreturn]] void fail_to_hold(const ConstView& from, int64_t index, DType dtype) {
  fail("element {} is {}, which {} cannot hold", index, from.number(index), dtype);
}

void convert_to_integers(const ConstView& from, const View& to) {
  const IntegerRange range = range_of(to.dtype());
  for (int64_t index = 0; index < to.size(); ++index) {
    const double number = from.number(index);
    if (number != std::floor(number) || std::abs(number) >= 0x1p63) {
      // Integers just short of 2^63 round up to it as doubles.
      if (from.dtype() != DType::i64) fail_to_hold(from, index, to.dtype());
    }
    const int64_t value = is_float(from.dtype()) ? static_cast<int64_t>(number) : from.integer(index);
    if (!range.contains(value)) fail_to_hold(from, index, to.dtype());
    to.set_integer(index, value);
  }
}

void convert_to_floats(const ConstView& from, const View& to) {
  for (int64_t index = 0; index < to.size(); ++index) {
    const double number = from.number(index);
    to.set_number(index, number);
    const bool kept = is_float(from.dtype()) ? std::isinf(to.number(index)) == std::isinf(number)
                                             : to.number(index) == number && std::abs(number) < 0x1p53;
    if (!kept) fail_to_hold(from, index, to.dtype());
  }
}

/// NumPy holds a 4-bit value in a byte of the same sign.
bool is_stored_as(DType found, DType stored) {
  return found == stored || (found == DType::i8 && stored == DType::i4) ||
         (found == DType::u8 && stored == DType::u4);
}

Values meaning_of_array(DType found, const Type& type, Values stated) {
  if (stated != Values::by_type || !type.quantization) return stated;
  if (is_float(found)) return Values::real;
  if (is_stored_as(found, type.dtype)) return Values::stored;
  return meaning_of_whole_numbers(type, stated, rq::format("{} data", found));
}

}  // namespace

Values meaning_of_whole_numbers(const Type& encoding, Values stated, std::string_view found) {
  if (stated != Values::by_type) return stated;
  const Quantization& quantization = encoding.quantization;
  if (quantization && quantization != Quantization::per_tensor(1, 0)) {
    fail(
        "found {}, which could be real values or the stored ones of {}; say which with --values real or "
        "--values stored (in Python, values=\"real\" or \"stored\")",
        found, encoding_text(encoding));
  }
  return Values::stored;
}

Clipping clipping_of(const ConstView& reals, const Type& encoding) {
  const IntegerRange range = range_of(encoding.dtype);
  const float scale = encoding.quantization.scale();
  const int32_t zero_point = encoding.quantization.zero_point();
  Clipping clipping;
  for (int64_t index = 0; index < reals.size(); ++index) {
    const auto real = static_cast<float>(reals.number(index));
    clipping.add(real, zero_point + round_ties_even(real / scale), zero_point, range);
  }
  return clipping;
}

Converted convert_values(const Tensor& data, const Type& encoding, Values values) {
  if (encoding.dtype == DType::unknown) return {data};
  const ConstView from = data.view();
  const Type type = validated(encoding.with_shape(data.type().shape));
  if (type.quantization && meaning_of_array(from.dtype(), type, values) == Values::real)
    return quantize_values(from, type);
  if (from.dtype() == type.dtype) return {data.retyped(type)};

  // Nobody has 8- or 16-bit integers by default. They were quantized for something else, or are pixels that
  // still need scaling, so the same numbers as floats would be wrong.
  const bool narrow_integers = is_narrow_integer(from.dtype());
  if (narrow_integers && is_float(type.dtype) && values == Values::by_type)
    fail("expected {} data, found {}", type.dtype, from.dtype());
  return {Tensor::make(type, [&](const View& to) {
    if (is_float(type.dtype)) {
      convert_to_floats(from, to);
    } else {
      convert_to_integers(from, to);
    }
  })};
}

Tensor dequantized(const Tensor& tensor) {
  if (!tensor.type().quantization) return tensor;
  const ConstView from = tensor.view();
  return Tensor::make({DType::f32, tensor.type().shape}, [&](const View& to) {
    const std::span<float> reals = to.as<float>();
    for_each_quantized(from, [&](int64_t index, float scale, int32_t zero_point) {
      reals[static_cast<size_t>(index)] = scale * static_cast<float>(from.integer(index) - zero_point);
    });
  });
}

}  // namespace rq
