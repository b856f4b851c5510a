// Tensors with data: borrowed views for evaluation, and immutable tensors that own their bytes.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/function_ref.h"
#include "ir/type.h"

namespace rq {

/// Dense row-major data of a static type. It borrows both; an empty view stands for an omitted operand.
class ConstView {
 public:
  ConstView() = default;
  ConstView(const Type& type, const void* data);

  explicit operator bool() const { return type_ != nullptr; }
  const Type& type() const { return *type_; }
  DType dtype() const { return type_->dtype; }
  const Quantization& quantization() const { return type_->quantization; }
  const Extents& extents() const { return extents_; }
  int rank() const { return extents_.size(); }
  int64_t size() const { return size_; }
  size_t byte_count() const { return static_cast<size_t>(size_ * bytes_of(dtype())); }
  const std::byte* data() const { return data_; }

  template <class T>
  std::span<const T> as() const {
    assert(sizeof(T) == bytes_of(dtype()));
    return {reinterpret_cast<const T*>(data_), static_cast<size_t>(size_)};
  }

  /// The stored value of an integer or boolean element.
  int64_t integer(int64_t index) const;
  /// The same in decimal, which is right for a u64 past 2^63 too.
  std::string integer_text(int64_t index) const;
  /// The stored value of an element of any type. Exact, except for integers past 2^53.
  double number(int64_t index) const;
  std::vector<int64_t> integers() const;
  std::vector<float> floats() const;

 private:
  const Type* type_ = nullptr;
  const std::byte* data_ = nullptr;
  Extents extents_;
  int64_t size_ = 0;
};

class View : public ConstView {
 public:
  View() = default;
  View(const Type& type, void* data) : ConstView(type, data) {}

  std::byte* data() const { return const_cast<std::byte*>(ConstView::data()); }

  template <class T>
  std::span<T> as() const {
    return {const_cast<T*>(ConstView::as<T>().data()), static_cast<size_t>(size())};
  }

  /// For an integer or boolean element. Keeps the low bits, so clamp first where saturation is meant.
  void set_integer(int64_t index, int64_t value) const;
  /// A float element takes the nearest value. An integer one truncates and saturates, with NaN as 0.
  void set_number(int64_t index, double value) const;
  /// Copies `count` elements from a view with the same element type.
  void copy(int64_t index, const ConstView& source, int64_t source_index, int64_t count = 1) const;
};

/// Immutable, and cheap to copy.
class Tensor {
 public:
  Tensor() = default;
  /// Fails unless the type is static and the size matches. Misaligned bytes are copied.
  Tensor(Type type, Bytes bytes);

  /// A zeroed tensor, after `fill` has written to it.
  static Tensor make(const Type& type, FunctionRef<void(const View&)> fill);
  static Tensor copy_of(const ConstView& view);

  template <class T>
  static Tensor of(const std::vector<T>& values, Shape shape, Quantization quantization = {}) {
    return {{dtype_of<T>, std::move(shape), std::move(quantization)},
            Bytes::copy_of(values.data(), values.size() * sizeof(T))};
  }
  template <class T>
  static Tensor list(const std::vector<T>& values) {
    return of(values, {std::ssize(values)});
  }
  template <class T>
  static Tensor scalar(T value) {
    return of(std::vector{value}, Shape::scalar());
  }

  const Type& type() const { return type_; }
  const Bytes& bytes() const { return bytes_; }
  /// Valid while this object lives and stays where it is.
  ConstView view() const { return {type_, bytes_.data()}; }
  /// The same bytes under another type.
  Tensor retyped(Type type) const { return {std::move(type), bytes_}; }

  bool operator==(const Tensor& other) const {
    return type_ == other.type_ && bytes_.text() == other.bytes_.text();
  }

 private:
  Type type_;
  Bytes bytes_;
};

/// For booleans from outside, where any byte but 0 may stand for true.
Tensor as_flags(const Tensor& bytes);

}  // namespace rq
