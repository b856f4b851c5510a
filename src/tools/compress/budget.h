// Sharing a number of bytes among tensors.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rq::compression {

/// One way of storing a tensor.
struct Alternative {
  int64_t bytes = 0;
  double harm = 0;  ///< Finite. That of several tensors is taken to add up.
};

/// Picks one of each tensor's alternatives, which ascend by size, for little harm in all. The picks take at
/// most `spare` bytes more than the smallest ones would.
std::vector<size_t> spend(std::span<const std::vector<Alternative>> tensors, int64_t spare);

}  // namespace rq::compression
