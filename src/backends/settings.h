// The options that only one back end understands, as its user gives them.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rq {

class Settings {
 public:
  /// Takes "KEY=VALUE". A key alone means "KEY=on", and a later one overrides an earlier.
  void add(std::string_view assignment);

  /// Fails on any other key, and lists these. `owner` is the back end's name.
  void allow_only(std::string_view owner, std::initializer_list<std::string_view> keys) const;
  /// Empty if it is not set.
  std::string text(std::string_view key) const;
  /// Fails unless the value is one of these. The first is the default.
  std::string choice(std::string_view key, std::initializer_list<std::string_view> values) const;
  bool is_on(std::string_view key) const { return choice(key, {"off", "on"}) == "on"; }

 private:
  std::vector<std::pair<std::string, std::string>> entries_;
};

}  // namespace rq
