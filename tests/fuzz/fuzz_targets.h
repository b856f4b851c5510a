// Each kind of file that requant parses, with a way to damage one and a way to try one.
#pragma once

#include <string>
#include <string_view>

#include "fuzz/mutators/dice.h"
#include "fuzz/trials/trials.h"

namespace rq::fuzz {

struct FuzzTarget {
  std::string_view name;
  /// A damaged copy of `file`, which may borrow parts from `donor`, another file of the kind.
  std::string (*mutated)(const std::string& file, const std::string& donor, Dice& dice);
  Outcome (*try_file)(std::string_view file);
};

/// Fails on an unknown name.
const FuzzTarget& fuzz_target(std::string_view name);

}  // namespace rq::fuzz
