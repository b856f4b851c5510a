#include "fuzz/fuzz_targets.h"

#include <array>

#include "base/error.h"
#include "fuzz/mutators/mutators.h"

namespace rq::fuzz {

const FuzzTarget& fuzz_target(std::string_view name) {
  static constexpr std::array targets = {
      FuzzTarget{"onnx", mutated_onnx, try_model},
      FuzzTarget{"tflite", mutated_tflite, try_model},
      FuzzTarget{"compressed", mutated_compressed, try_compressed_model},
      FuzzTarget{"ir", mutated_graph_text, try_graph_text},
      FuzzTarget{"data", mutated_data, try_data},
  };
  for (const FuzzTarget& target : targets) {
    if (target.name == name) return target;
  }
  fail("expected one of the targets {}, found {}",
       join(targets, ", ", [](const FuzzTarget& target) { return target.name; }), quote(name));
}

}  // namespace rq::fuzz
