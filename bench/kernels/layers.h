// Graphs of one layer each, small enough to stay in cache, which the cpu back end runs as one hot loop.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "peaks.h"

namespace rq::bench {

struct Layer {
  std::string name;
  Graph graph;
  std::vector<Tensor> inputs;
  Work work = Work::bytes_moved;
  double amount = 0;
};

std::vector<Layer> hot_layers();

}  // namespace rq::bench
