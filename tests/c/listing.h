// Writing a graph as text, with many nodes that are all outputs.
#pragma once

#include <string>

#include "base/text.h"

namespace rq::test {

/// Each method returns the name of its value.
class Listing {
 public:
  explicit Listing(std::string_view start = {}) : text_(std::string(start) + "\n") {}

  std::string input(std::string_view type) { return define("input ", rq::format(": {}", type)); }
  /// `constant("i32[2] = {1, 2}")`.
  std::string constant(std::string_view tensor) { return define("const ", rq::format(": {}", tensor)); }
  /// `type` is empty for a node that infers it.
  std::string add(std::string_view type, std::string_view node) {
    std::string name = define("", rq::format("{}{} = {}", type.empty() ? "" : ": ", type, node));
    outputs_ += rq::format("output {} as \"{}\"\n", name, node);
    return name;
  }

  std::string text() const { return text_ + outputs_; }

 private:
  std::string define(std::string_view keyword, std::string_view rest) {
    std::string name = rq::format("%v{}", count_++);
    text_ += rq::format("{}{}{}\n", keyword, name, rest);
    return name;
  }

  std::string text_;
  std::string outputs_;
  int count_ = 0;
};

}  // namespace rq::test
