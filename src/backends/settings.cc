#include "backends/settings.h"

#include <algorithm>

#include "base/error.h"

namespace rq {
namespace {

const std::string* find_setting(const auto& entries, std::string_view key) {
  for (const auto& [name, value] : entries) {
    if (name == key) return &value;
  }
  return nullptr;
}

}  // namespace

void Settings::add(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  const std::string_view key = assignment.substr(0, equals);
  std::erase_if(entries_, [&](const auto& entry) { return entry.first == key; });
  entries_.emplace_back(key, equals == std::string_view::npos ? "" : assignment.substr(equals + 1));
}

void Settings::allow_only(std::string_view owner, std::initializer_list<std::string_view> keys) const {
  for (const auto& [key, value] : entries_) {
    if (std::find(keys.begin(), keys.end(), key) != keys.end()) continue;
    if (std::empty(keys)) fail("expected no option for {}, found {}", owner, quote(key));
    fail("expected an option of {} ({}), found {}", owner, join(keys), quote(key));
  }
}

std::string Settings::text(std::string_view key) const {
  const std::string* value = find_setting(entries_, key);
  if (value == nullptr) return {};
  require(!value->empty(), "expected a value for the option {0}, as in {0}=...", key);
  return *value;
}

std::string Settings::choice(std::string_view key, std::initializer_list<std::string_view> values) const {
  const std::string* given = find_setting(entries_, key);
  if (given == nullptr) return std::string(*values.begin());
  std::string value = given->empty() ? "on" : *given;
  require(std::find(values.begin(), values.end(), value) != values.end(),
          "expected the option {} to be one of {}, found {}", key, join(values), quote(*given));
  return value;
}

}  // namespace rq
