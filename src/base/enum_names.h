// An enumeration gets a text form by declaring its names beside it, in order:
//
//   constexpr auto names_of(Layout) { return enum_names("channels_last", "channels_first"); }
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/error.h"

namespace rq {

constexpr auto enum_names(auto... names) { return std::array{std::string_view(names)...}; }

template <class T>
concept NamedEnum = std::is_enum_v<T> && requires(T value) { names_of(value); };

template <NamedEnum T>
std::string to_text(T value) {
  return std::string(names_of(value).at(static_cast<size_t>(value)));
}

template <NamedEnum T>
T parse_enum(std::string_view text) {
  constexpr auto names = names_of(T{});
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == text) return static_cast<T>(i);
  }
  fail("expected one of {}, found {}", join(names), quote(text));
}

}  // namespace rq
