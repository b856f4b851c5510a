// An operator lists its attributes once, in `fields`. That list prints, parses and compares them.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/enum_names.h"
#include "base/function_ref.h"
#include "ir/extents.h"
#include "numerics/rescale.h"

namespace rq {

/// An attribute as the text form spells it: a word, or a list of words.
struct Attribute {
  std::string name;
  std::vector<std::string> words{};
  bool is_list = false;

  bool operator==(const Attribute&) const = default;
};
using Attributes = std::vector<Attribute>;

/// Each fails unless the whole word is a value of that type.
void parse_word(std::string_view word, bool& value);
void parse_word(std::string_view word, int32_t& value);
void parse_word(std::string_view word, int64_t& value);
void parse_word(std::string_view word, uint64_t& value);
void parse_word(std::string_view word, float& value);
void parse_word(std::string_view word, double& value);
void parse_word(std::string_view word, std::string& value);
/// `1073741824p-3` is that mantissa with exponent -3. A plain number stands for the nearest multiplier.
void parse_word(std::string_view word, Multiplier& value);
template <NamedEnum T>
void parse_word(std::string_view word, T& value) {
  value = parse_enum<T>(word);
}

std::string to_text(const Multiplier& multiplier);

/// Visits attributes, either to write them out or to set them. A field is a number, a boolean, a string, a
/// named enumeration, a `Multiplier`, a vector of those, `Extents`, or a struct with its own `fields`.
class Fields {
 public:
  /// Collects every field.
  static Attributes collect(FunctionRef<void(Fields&)> visit);
  /// Sets the fields that `attributes` names. Fails if one of them is no field.
  static void assign(const Attributes& attributes, FunctionRef<void(Fields&)> visit);

  template <class T>
  void operator()(std::string_view name, T& value) {
    if constexpr (requires { value.fields(*this); }) {
      within(name, [&] { value.fields(*this); });
    } else if (source_ == nullptr) {
      emit(name, {rq::format("{}", value)}, false);
    } else {
      read(name, false, [&](std::string_view word) { parse_word(word, value); });
    }
  }

  template <class T>
  void operator()(std::string_view name, std::vector<T>& values) {
    if (source_ == nullptr) {
      std::vector<std::string> words;
      words.reserve(values.size());
      for (const T& value : values) words.push_back(rq::format("{}", value));
      emit(name, std::move(words), true);
      return;
    }
    std::vector<T> parsed;
    if (read(name, true, [&](std::string_view word) { parse_word(word, parsed.emplace_back()); })) {
      values = std::move(parsed);
    }
  }

  void operator()(std::string_view name, Extents& values);

 private:
  void emit(std::string_view name, std::vector<std::string> words, bool is_list);
  bool read(std::string_view name, bool is_list, FunctionRef<void(std::string_view)> parse);
  /// Fields of a nested struct are named `name.field`, or just `field` if the name is empty.
  void within(std::string_view name, FunctionRef<void()> visit);

  const Attributes* source_ = nullptr;
  Attributes seen_;
  std::string prefix_;
};

}  // namespace rq
