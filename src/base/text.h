// Formatting, and making text from a model file safe to show.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace rq {

/// A type takes part in `format` by having a `to_text` overload in its own namespace. A number never
/// does, though it converts to such types: otherwise its text would depend on the order of includes.
template <class T>
concept HasText = !std::is_arithmetic_v<T> && requires(const T& value) { to_text(value); };

namespace detail {

std::string format_erased(std::string_view pattern, fmt::format_args arguments);

template <class T>
decltype(auto) formattable(const T& value) {
  if constexpr (HasText<T>) {
    return to_text(value);
  } else {
    return value;
  }
}

template <class... Args>
std::string format_plain(std::string_view pattern, const Args&... arguments) {
  return format_erased(pattern, fmt::make_format_args(arguments...));
}

template <class T>
using Formatted = std::conditional_t<HasText<T>, std::string, T>;

}  // namespace detail

/// A pattern in fmt's syntax, checked against its arguments at compile time.
template <class... Args>
using FormatString = fmt::format_string<const detail::Formatted<Args>&...>;

template <class... Args>
std::string format(FormatString<Args...> pattern, const Args&... arguments) {
  const fmt::string_view view = pattern;
  return detail::format_plain({view.data(), view.size()}, detail::formattable(arguments)...);
}

/// Only ASCII letters change.
inline std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

template <class Range, class Show>
std::string join(const Range& items, std::string_view separator, const Show& show) {
  std::string text;
  std::string_view gap;
  for (const auto& item : items) {
    text.append(gap).append(show(item));
    gap = separator;
  }
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  return join(items, separator, [](const auto& item) { return rq::format("{}", item); });
}

/// `text` with backslashes doubled, and with control characters, direction overrides and invalid UTF-8
/// written as \xNN. Every name from a file goes through this, or `quote`, before a person sees it.
std::string escape(std::string_view text);
/// The same with backslashes left alone, for a text of which some parts are escaped already.
std::string printable(std::string_view text);

/// `text` itself if it is valid UTF-8, and otherwise its `escape`. For formats that hold nothing else.
std::string as_utf8(std::string_view text);

/// `escape`, in single quotes, and shortened if it would flood a message.
std::string quote(std::string_view text);

/// "1 input", "2 inputs".
std::string counted(std::integral auto count, std::string_view noun) {
  return rq::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace rq
