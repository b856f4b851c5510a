// A knapsack, solved by dynamic programming over the picks that no other beats in both size and harm.
#include "tools/compress/budget.h"

#include <algorithm>
#include <compare>

namespace rq::compression {
namespace {

/// Of picks whose sizes differ by less than one such share of the budget, only the least harmful is followed.
/// Every tensor's frontier is held to the end, so past a thousand tensors the shares get coarser.
int64_t size_classes_for(int64_t tensors) {
  constexpr int64_t most_picks = int64_t{1} << 22;
  return std::clamp<int64_t>(most_picks / std::max<int64_t>(tensors, 1), 16, 4096);
}

/// Picks for the tensors so far.
struct Picks {
  int64_t extra_bytes = 0;
  double harm = 0;
  size_t earlier = 0;  ///< In the frontier before this tensor.
  size_t pick = 0;

  auto operator<=>(const Picks&) const = default;
};

std::vector<Picks> extended(const std::vector<Picks>& frontier, const std::vector<Alternative>& alternatives,
                            int64_t spare, int64_t size_classes) {
  std::vector<Picks> all;
  for (size_t earlier = 0; earlier < frontier.size(); ++earlier) {
    for (size_t pick = 0; pick < alternatives.size(); ++pick) {
      const int64_t bytes = frontier[earlier].extra_bytes + alternatives[pick].bytes - alternatives[0].bytes;
      if (bytes <= spare)
        all.push_back({bytes, frontier[earlier].harm + alternatives[pick].harm, earlier, pick});
    }
  }
  std::sort(all.begin(), all.end());
  const int64_t step = spare / size_classes + 1;
  std::vector<Picks> best;
  for (const Picks& picks : all) {
    if (!best.empty() && picks.harm >= best.back().harm) continue;
    if (!best.empty() && picks.extra_bytes / step == best.back().extra_bytes / step) best.pop_back();
    best.push_back(picks);
  }
  return best;
}

}  // namespace

std::vector<size_t> spend(std::span<const std::vector<Alternative>> tensors, int64_t spare) {
  const int64_t size_classes = size_classes_for(std::ssize(tensors));
  std::vector<std::vector<Picks>> frontiers = {{Picks{}}};
  for (const std::vector<Alternative>& alternatives : tensors)
    frontiers.push_back(extended(frontiers.back(), alternatives, std::max<int64_t>(spare, 0), size_classes));

  std::vector<size_t> picks(tensors.size());
  size_t at = frontiers.back().size() - 1;
  for (size_t tensor = tensors.size(); tensor-- > 0;) {
    picks[tensor] = frontiers[tensor + 1][at].pick;
    at = frontiers[tensor + 1][at].earlier;
  }
  return picks;
}

}  // namespace rq::compression
