// Which values of a graph the caller's values decide, while the graph is being read.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace rq::tflite {

class GivenValues {
 public:
  /// Whether the elements of `value` depend on those of an input. The graph may only grow between calls.
  bool decide(const Graph& graph, ValueId value);

 private:
  struct Dependence {
    bool of_elements = false;
    bool of_shape = false;
  };

  Dependence known(ValueId value) const;
  Dependence follow(const Graph& graph, ValueId value) const;

  /// By the values' numbers. A value comes after those that it is made from.
  std::vector<Dependence> known_;
};

}  // namespace rq::tflite
