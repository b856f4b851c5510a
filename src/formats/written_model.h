// What the writers of both formats return.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace rq {

/// A way in which the written model differs from the graph that it was written from.
struct Departure {
  enum class Kind : uint8_t {
    rounding,      ///< The format computes these nodes by another rule.
    rescale,       ///< The format fixes a scale, so a rescale was added.
    float_island,  ///< The format has no integer form of these nodes.
    interface,     ///< An input or output changed its type or its name, or state became inputs and outputs.
    runtime,       ///< Only some of the format's runtimes can run it.
  };
  Kind kind;
  /// A sentence without the nodes' names, so that equal ones can be grouped.
  std::string what;
  Origins nodes{};
};

struct WrittenModel {
  std::string bytes;
  std::vector<Departure> departures{};
};

}  // namespace rq
