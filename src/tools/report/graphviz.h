// Laying out a graph with Graphviz's `dot`, which is found on the PATH at run time.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace rq::report {

struct Edge {
  size_t from = 0;
  size_t to = 0;
};

struct Point {
  double x = 0;
  double y = 0;
};

/// In points, from the top left.
struct Drawing {
  Point size{};
  std::vector<Point> centres{};
  struct Curve {
    Edge edge;
    /// A start, then three for each cubic Bézier segment.
    std::vector<Point> points;
  };
  std::vector<Curve> curves{};
};

/// From top to bottom. `dot` sees only numbers, never text from a model. Fails with a sentence for the user
/// if it is missing, gives up or takes too long.
Drawing draw_with_graphviz(size_t boxes, Point box_size, std::span<const Edge> edges);

}  // namespace rq::report
