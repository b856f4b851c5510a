#include "ir/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "numerics/half.h"
#include "numerics/rounding.h"

namespace rq {
namespace {

/// Calls `visit` with a zero of the C++ type that stores an integer or boolean element.
template <class Visit>
auto with_integer_storage(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::i4:
    case DType::i8: return visit(int8_t{});
    case DType::i16: return visit(int16_t{});
    case DType::u16: return visit(uint16_t{});
    case DType::i32: return visit(int32_t{});
    case DType::u32: return visit(uint32_t{});
    case DType::i64:
    case DType::u64: return visit(int64_t{});
    default: assert(!is_float(dtype)); return visit(uint8_t{});
  }
}

}  // namespace

ConstView::ConstView(const Type& type, const void* data)
    : type_(&type),
      data_(static_cast<const std::byte*>(data)),
      extents_(type.extents()),
      size_(extents_.product()) {}

int64_t ConstView::integer(int64_t index) const {
  assert(index >= 0 && index < size_);
  return with_integer_storage(dtype(), [&]<class T>(T) -> int64_t { return as<T>()[index]; });
}

std::string ConstView::integer_text(int64_t index) const {
  return dtype() == DType::u64 ? std::to_string(as<uint64_t>()[index]) : std::to_string(integer(index));
}

double ConstView::number(int64_t index) const {
  assert(index >= 0 && index < size_);
  switch (dtype()) {
    case DType::f16: return from_half(as<uint16_t>()[index]);
    case DType::bf16: return from_bfloat16(as<uint16_t>()[index]);
    case DType::f32: return as<float>()[index];
    case DType::f64: return as<double>()[index];
    case DType::u64: return static_cast<double>(static_cast<uint64_t>(integer(index)));
    default: return static_cast<double>(integer(index));
  }
}

std::vector<int64_t> ConstView::integers() const {
  require(!is_float(dtype()), "expected integers, found {}", type());
  require_memory(size_ * int64_t{sizeof(int64_t)}, "a list of integers");
  return with_integer_storage(
      dtype(), [&]<class T>(T) { return std::vector<int64_t>(as<T>().begin(), as<T>().end()); });
}

std::vector<float> ConstView::floats() const {
  require_memory(size_ * int64_t{sizeof(float)}, "a list of floats");
  if (dtype() == DType::f32) return {as<float>().begin(), as<float>().end()};
  std::vector<float> values(static_cast<size_t>(size_));
  for (int64_t i = 0; i < size_; ++i) values[i] = static_cast<float>(number(i));
  return values;
}

void View::set_integer(int64_t index, int64_t value) const {
  assert(index >= 0 && index < size());
  if (dtype() == DType::boolean) value = value != 0 ? 1 : 0;
  if (dtype() == DType::u4) value &= 15;
  if (dtype() == DType::i4) value = ((value & 15) ^ 8) - 8;
  with_integer_storage(dtype(), [&]<class T>(T) { as<T>()[index] = static_cast<T>(value); });
}

void View::set_number(int64_t index, double value) const {
  assert(index >= 0 && index < size());
  switch (dtype()) {
    case DType::f16: as<uint16_t>()[index] = to_half(rounded_to_odd(value)); return;
    case DType::bf16: as<uint16_t>()[index] = to_bfloat16(rounded_to_odd(value)); return;
    case DType::f32: as<float>()[index] = static_cast<float>(value); return;
    case DType::f64: as<double>()[index] = value; return;
    case DType::boolean: set_integer(index, value != 0 ? 1 : 0); return;
    default: break;
  }
  const auto whole = static_cast<Int128>(std::isnan(value) ? 0 : std::clamp(value, -0x1p64, 0x1p64));
  set_integer(index, dtype() == DType::u64 ? static_cast<int64_t>(saturate<uint64_t>(whole))
                                           : range_of(dtype()).clamp(saturate<int64_t>(whole)));
}

void View::copy(int64_t index, const ConstView& source, int64_t source_index, int64_t count) const {
  if (count == 0) return;
  assert(index >= 0 && index + count <= size() && source_index >= 0 && source_index + count <= source.size());
  const int64_t width = bytes_of(dtype());
  std::byte* to = data() + index * width;
  const std::byte* from = source.data() + source_index * width;
  // Gathers copy single elements, for which a call to the library would be most of the work.
  switch (count * width) {
    case 1: std::memmove(to, from, 1); break;
    case 4: std::memmove(to, from, 4); break;
    default: std::memmove(to, from, static_cast<size_t>(count * width));
  }
}

Tensor::Tensor(Type type, Bytes bytes) : type_(validated(std::move(type))), bytes_(std::move(bytes)) {
  require(type_.is_static(), "expected a tensor with a fully known type, found {}", type_);
  require(std::ssize(bytes_) == type_.byte_count(), "expected {} bytes for {}, found {}", type_.byte_count(),
          type_, bytes_.size());
  if (reinterpret_cast<uintptr_t>(bytes_.data()) % bytes_of(type_.dtype) != 0) {
    bytes_ = Bytes::copy_of(bytes_.data(), bytes_.size());
  }
}

Tensor Tensor::make(const Type& type, FunctionRef<void(const View&)> fill) {
  Type valid = validated(type);
  require(valid.is_static(), "expected a tensor with a fully known type, found {}", valid);
  Buffer buffer(static_cast<size_t>(valid.byte_count()));
  fill(View(valid, buffer.data()));
  return {std::move(valid), std::move(buffer).freeze()};
}

Tensor Tensor::copy_of(const ConstView& view) {
  return {view.type(), Bytes::copy_of(view.data(), view.byte_count())};
}

Tensor as_flags(const Tensor& bytes) {
  const std::span<const uint8_t> given = bytes.view().as<uint8_t>();
  if (std::ranges::all_of(given, [](uint8_t each) { return each <= 1; })) return bytes;
  return Tensor::make(bytes.type(), [&](const View& out) {
    std::ranges::transform(given, out.as<uint8_t>().begin(), [](uint8_t each) { return each != 0; });
  });
}

}  // namespace rq
