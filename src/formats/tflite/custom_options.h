// The options of a custom operator: a FlexBuffers map of numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace rq::tflite {

class CustomOptions {
 public:
  /// Fails unless `stored` is a sound map.
  explicit CustomOptions(std::span<const uint8_t> stored);

  /// Each fails on an option that is no number, or that is missing and has no default.
  double number(const char* name, std::optional<double> otherwise = {}) const;
  float real(const char* name) const { return static_cast<float>(number(name)); }
  int64_t integer(const char* name, std::optional<double> otherwise = {}) const;

 private:
  /// An aligned copy, with a trailing zero to end a key that the verifier let run to the end.
  std::vector<uint8_t> bytes_;
};

}  // namespace rq::tflite
