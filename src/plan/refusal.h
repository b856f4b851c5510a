// Why a target does not take a node.
#pragma once

#include <optional>
#include <string>

#include "base/error.h"

namespace rq {

/// Any text from the model in it is already escaped.
struct Refusal {
  /// A short name that scripts may match, such as "constant-pad-value". Targets that share a rule share its
  /// name.
  std::string rule;
  /// What the target expects, and what the node has.
  std::string reason;
  /// What the user can do about it.
  std::string remedy;
};

/// Empty if the node is accepted.
using Verdict = std::optional<Refusal>;

/// For a target whose translation of a node is its own support check, and throws this where it cannot go on.
class Refused : public Error {
 public:
  explicit Refused(Refusal why) : Error(why.reason), refusal(std::move(why)) {}

  Refusal refusal;
};

/// `reason` and `remedy` are clauses, as `explain` prints them.
[[noreturn]] inline void refuse(std::string_view rule, std::string reason, std::string_view remedy) {
  throw Refused({std::string(rule), std::move(reason), std::string(remedy)});
}

}  // namespace rq
