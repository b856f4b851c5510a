// Reports for programs to read. Scripts depend on their keys, so those are only ever added to.
#pragma once

#include <algorithm>
#include <concepts>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/shape.h"

namespace rq {

/// A value to be written. It hides nlohmann-json, which is slow to compile.
class Json {
 public:
  /// null.
  Json() = default;
  Json(bool truth) : kind_(Kind::truth), integer_(truth ? 1 : 0) {}
  template <std::integral T>
  Json(T integer) : kind_(Kind::integer), integer_(static_cast<int64_t>(integer)) {}
  /// One that is not finite is written as null.
  Json(double number) : kind_(Kind::number), number_(number) {}
  /// A name from a model may hold any bytes. Those that are not UTF-8 are written as U+FFFD.
  Json(std::string text) : kind_(Kind::text), text_(std::move(text)) {}
  Json(std::string_view text) : Json(std::string(text)) {}
  Json(const char* text) : Json(std::string(text)) {}
  /// Each dimension is a number, a name or null.
  Json(const Shape& shape);
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <class T>
  Json(const std::vector<T>& values) : kind_(Kind::array), items_(values.begin(), values.end()) {}

  static Json object(std::initializer_list<std::pair<const char*, Json>> members = {});
  static Json array() { return std::vector<Json>(); }
  /// With `convert(item)` for each item.
  template <class Items, class Convert>
  static Json array(const Items& items, const Convert& convert) {
    Json list = array();
    for (const auto& item : items) list.push(convert(item));
    return list;
  }

  /// Appends to an object.
  void set(std::string key, Json value);
  /// Appends to an array.
  void push(Json value) { items_.push_back(std::move(value)); }

  /// In ASCII, indented, with a final newline.
  std::string pretty() const;
  /// In ASCII, on one line.
  std::string compact() const;

 private:
  friend struct JsonWriter;
  enum class Kind : uint8_t { null, truth, integer, number, text, array, object };

  Kind kind_ = Kind::null;
  int64_t integer_ = 0;
  double number_ = 0;
  std::string text_;
  std::vector<std::string> keys_;
  std::vector<Json> items_;
};

/// JSON has no infinity, and null means "not measured". So a ratio without noise is written as 999 dB.
inline Json snr_to_json(double decibels) { return std::min(decibels, 999.0); }

}  // namespace rq
