#include "formats/tflite/custom_options.h"

#include <flatbuffers/flexbuffers.h>

#include "base/error.h"
#include "numerics/rounding.h"

namespace rq::tflite {

CustomOptions::CustomOptions(std::span<const uint8_t> stored) : bytes_(stored.begin(), stored.end()) {
  bytes_.push_back(0);
  std::vector<uint8_t> visited;
  require(flexbuffers::VerifyBuffer(bytes_.data(), stored.size(), &visited) &&
              flexbuffers::GetRoot(bytes_.data(), stored.size()).IsMap(),
          "the options are damaged");
}

double CustomOptions::number(const char* name, std::optional<double> otherwise) const {
  const flexbuffers::Reference value = flexbuffers::GetRoot(bytes_.data(), bytes_.size() - 1).AsMap()[name];
  if (value.IsNull() && otherwise) return *otherwise;
  require(value.IsNumeric() || value.IsBool(), "expected a number for the option {}", name);
  return value.AsDouble();
}

int64_t CustomOptions::integer(const char* name, std::optional<double> otherwise) const {
  return round_ties_even(number(name, otherwise));
}

}  // namespace rq::tflite
