// A beam search for the order with the lowest peak. It extends partial orders one step at a time and keeps
// the best few, with only one for each set of finished steps. While there are few such sets, it is exact.
//
// For example, let two branches each expand a small input to 100 bytes and then reduce it to 10. Running both
// expansions first has a peak of 210 bytes. Finishing one branch before starting the other has a peak of 120.
#include <algorithm>
#include <bitset>
#include <numeric>
#include <set>
#include <tuple>

#include "plan/memory/timeline.h"

namespace rq::memory {
namespace {

/// A problem with more steps keeps the order that it was given in.
constexpr size_t most_ordered_steps = 256;
constexpr size_t beam_width = 8;

using StepSet = std::bitset<most_ordered_steps>;

struct Prefix {
  StepSet done{};
  std::vector<size_t> order{};
  int64_t live = 0;
  int64_t peak = 0;
};

class OrderSearch {
 public:
  explicit OrderSearch(const Timeline& given)
      : given_(given), problem_(given.problem()), readers_(problem_.buffers.size()) {
    const auto writes_state = [&](const ArenaStep& step) {
      return problem_.buffers[step.writes.front()].is_state;
    };
    const std::vector<ArenaStep>& steps = problem_.steps;
    movable_ = static_cast<size_t>(std::ranges::find_if(steps, writes_state) - steps.begin());
    std::vector<StepSet> writers(problem_.buffers.size());
    for (size_t i = 0; i < steps.size(); ++i) {
      StepSet& needs = needs_.emplace_back();
      for (const size_t buffer : steps[i].reads) {
        readers_[buffer].set(i);
        needs |= writers[buffer];
      }
      for (const size_t buffer : steps[i].writes) writers[buffer].set(i);
    }
  }

  std::vector<size_t> search() const {
    std::vector<Prefix> beam(1);
    for (size_t time = 0; time < movable_; ++time) beam = extended(beam);
    std::vector<size_t> order = beam.front().order;
    for (size_t i = movable_; i < problem_.steps.size(); ++i) order.push_back(i);
    return order;
  }

 private:
  std::vector<Prefix> extended(const std::vector<Prefix>& beam) const {
    std::vector<Prefix> all;
    for (const Prefix& prefix : beam) {
      const size_t enough = all.size() + beam_width;
      for (size_t i = 0; i < movable_ && all.size() < enough; ++i) {
        if (!prefix.done[i] && (needs_[i] & ~prefix.done).none()) all.push_back(followed_by(prefix, i));
      }
    }
    std::ranges::sort(all, {}, [](const Prefix& each) { return std::tie(each.peak, each.live, each.order); });
    std::vector<Prefix> best;
    for (size_t i = 0; i < all.size() && best.size() < beam_width; ++i) {
      const auto is_same = [&](const Prefix& other) { return other.done == all[i].done; };
      if (std::ranges::none_of(best, is_same)) best.push_back(std::move(all[i]));
    }
    return best;
  }

  bool is_dead(size_t buffer, const StepSet& done) const {
    const ArenaBuffer& it = problem_.buffers[buffer];
    return !it.is_output && !it.is_state && (readers_[buffer] & ~done).none();
  }

  /// Appends a step. Live bytes are counted relative to the start, since only their comparison matters.
  Prefix followed_by(Prefix prefix, size_t index) const {
    const ArenaStep& step = problem_.steps[index];
    prefix.done.set(index);
    prefix.order.push_back(index);
    for (const size_t buffer : step.writes) prefix.live += given_.room(buffer);
    int64_t saving = 0;
    for (const Overlap& overlap : step.overlaps) {
      if (is_dead(step.reads[overlap.read], prefix.done))
        saving = std::max(saving, given_.saving(index, overlap));
    }
    prefix.peak = std::max(prefix.peak, prefix.live - saving + least_scratch(step));
    std::set<size_t> touched(step.reads.begin(), step.reads.end());
    touched.insert(step.writes.begin(), step.writes.end());
    for (const size_t buffer : touched) prefix.live -= is_dead(buffer, prefix.done) ? given_.room(buffer) : 0;
    return prefix;
  }

  const Timeline& given_;
  const Problem& problem_;
  /// The steps from this one on store the state, and stay last.
  size_t movable_ = 0;
  std::vector<StepSet> readers_;
  std::vector<StepSet> needs_;
};

}  // namespace

std::vector<Timeline> timelines_of(const Problem& problem) {
  std::vector<size_t> order(problem.steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<Timeline> timelines{Timeline(problem, order)};
  if (order.size() > most_ordered_steps) return timelines;
  if (std::vector<size_t> found = OrderSearch(timelines[0]).search(); found != order)
    timelines.emplace_back(problem, std::move(found));
  if (timelines.back().least_peak() < timelines[0].least_peak()) std::swap(timelines[0], timelines[1]);
  return timelines;
}

}  // namespace rq::memory
