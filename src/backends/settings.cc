#include "backends/settings.h"

#include <algorithm>

#include "base/error.h"

namespace rq {
namespace {

std::string listed(std::initializer_list<std::string_view> words) {
  return join(words, ", ", [](std::string_view word) { return std::string(word); });
}

}  // namespace

void Settings::add(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  const std::string_view key = assignment.substr(0, equals);
  std::erase_if(entries_, [&](const auto& entry) { return entry.first == key; });
  entries_.emplace_back(key, equals == std::string_view::npos ? "on" : assignment.substr(equals + 1));
}

void Settings::allow_only(std::string_view owner, std::initializer_list<std::string_view> keys) const {
  for (const auto& [key, value] : entries_) {
    if (std::find(keys.begin(), keys.end(), key) != keys.end()) continue;
    if (std::empty(keys)) fail("expected no option for {}, found {}", owner, quote(key));
    fail("expected an option of {} ({}), found {}", owner, listed(keys), quote(key));
  }
}

std::string Settings::text(std::string_view key) const {
  for (const auto& [name, value] : entries_) {
    if (name == key) return value;
  }
  return {};
}

std::string Settings::choice(std::string_view key, std::initializer_list<std::string_view> values) const {
  std::string value = text(key);
  if (value.empty()) return std::string(*values.begin());
  require(std::find(values.begin(), values.end(), value) != values.end(),
          "expected the option {} to be one of {}, found {}", key, listed(values), quote(value));
  return value;
}

}  // namespace rq
