// The memory planner for microcontrollers. It trades a little speed for a smaller arena, in three phases:
//
//   1. order.cc picks the order of the steps.
//   2. This file decides how each step runs: alone, with its result overwriting its input, or in a chain of
//      row bands (chains.cc), and with how much scratch.
//   3. placement.cc gives every buffer an offset.
//
// Under a limit on live bytes, phase 2 is a shortest path: the vertices are the times between steps, and each
// way to run some steps within the limit is an edge, weighted by its cost. The real size is known only after
// phase 3, so several limits are tried.
//
// For example, let two layers take 10 KB to 80 KB and then to 10 KB. Run one after the other, they need at
// least 80 KB. Under a limit of 40 KB the only edge left is a chain of both, which holds the input, the
// output and a window of a few rows.
#include "plan/memory/plan.h"

#include <algorithm>
#include <span>
#include <tuple>

#include "plan/memory/placement.h"

namespace rq::memory {
namespace {

/// By default, a plan may cost one part in this many more than the fastest, if that saves memory.
constexpr int64_t tolerated_slowdown = 10;
/// Up to 160 chains end at each step, and all are measured and kept, so only this many steps may be in
/// chains.
constexpr size_t most_banded_steps = 1000;

class PlanSearch {
 public:
  explicit PlanSearch(Timeline timeline) : timeline_(std::move(timeline)), chains_(timeline_.length()) {}

  MemoryPlan balanced() const {
    int64_t fastest = 0;
    for (const ArenaStep& step : timeline_.problem().steps)
      fastest += step.forms[form_within(step, INT64_MAX)].cost;
    const int64_t tolerated = fastest + fastest / tolerated_slowdown;
    const int64_t least = timeline_.least_peak();
    for (int64_t extra = 0;; extra = next_margin(extra)) {
      const std::vector<Choice> choices = fastest_choices(least + extra);
      int64_t cost = 0;
      for (const Choice& choice : choices) cost += cost_of(timeline_, choice);
      if (cost > tolerated) continue;
      if (MemoryPlan plan = placed(choices, least + extra); plan.cost <= tolerated) return plan;
    }
  }

  MemoryPlan within(int64_t budget, MemoryPlan smallest) {
    // Try the limits that ignore the budget first. The size that a failure reports then works as a budget.
    try_limits_from(timeline_.least_peak(), smallest);
    for (size_t time = 0; time < std::min(chains_.size(), most_banded_steps); ++time)
      chains_[time] = chains_ending_at(timeline_, time);
    const int64_t least = least_limit();
    try_limits_from(least, smallest);
    for (int64_t less = 0; budget - less >= least; less = next_margin(less)) {
      const int64_t limit = budget - less - (budget - less) % timeline_.problem().alignment;
      if (MemoryPlan plan = placed(fastest_choices(std::max(limit, least)), limit); plan.bytes <= budget)
        return plan;
    }
    return smallest;
  }

 private:
  /// Grows by about a quarter, in multiples of 8 bytes, so that any limit is reached in few tries.
  static int64_t next_margin(int64_t margin) { return margin + std::max<int64_t>(32, margin / 32 * 8); }

  void try_limits_from(int64_t least, MemoryPlan& smallest) const {
    for (int64_t extra = 0; least + extra < smallest.bytes; extra = next_margin(extra * 2)) {
      MemoryPlan plan = placed(fastest_choices(least + extra), least + extra);
      if (plan.bytes < smallest.bytes) smallest = std::move(plan);
    }
  }

  /// Each way to run a stage that ends at this time, with the bytes that are live in it.
  std::vector<std::pair<Choice, int64_t>> options_ending_at(size_t time) const {
    std::vector<std::pair<Choice, int64_t>> options;
    if (const std::optional<Overlap>& overlap = timeline_.overlap(time))
      options.emplace_back(Choice{time, nullptr, true},
                           timeline_.live(time) - timeline_.saving(time, *overlap));
    options.emplace_back(Choice{time}, timeline_.live(time));
    for (const BandChain& chain : chains_[time]) {
      options.emplace_back(Choice{chain.first, &chain}, chain.live);
      if (chain.overwrite.saving > 0)
        options.emplace_back(Choice{chain.first, &chain, true}, chain.live - chain.overwrite.saving);
    }
    return options;
  }

  int64_t least_scratch_of(const Choice& choice) const {
    int64_t scratch = 0;
    for (size_t time = choice.first; time <= choice.last(); ++time)
      scratch = std::max(scratch, least_scratch(timeline_.step(time)));
    return scratch;
  }

  int64_t least_limit() const {
    std::vector<int64_t> before(timeline_.length() + 1, INT64_MAX);
    before[0] = 0;
    for (size_t time = 0; time < timeline_.length(); ++time) {
      for (const auto& [choice, live] : options_ending_at(time)) {
        const int64_t peak = std::max(before[choice.first], live + least_scratch_of(choice));
        before[time + 1] = std::min(before[time + 1], peak);
      }
    }
    return before.back();
  }

  /// The shortest path. The limit must be at least `least_limit()`.
  std::vector<Choice> fastest_choices(int64_t limit) const {
    constexpr int64_t unreached = INT64_MAX;
    std::vector<int64_t> cost_before(timeline_.length() + 1, unreached);
    std::vector<Choice> ending_at(timeline_.length());
    cost_before[0] = 0;
    for (size_t time = 0; time < timeline_.length(); ++time) {
      for (auto [choice, live] : options_ending_at(time)) {
        choice.scratch = limit - live;
        if (cost_before[choice.first] == unreached || choice.scratch < least_scratch_of(choice)) continue;
        const int64_t cost = cost_before[choice.first] + cost_of(timeline_, choice);
        if (cost >= cost_before[time + 1]) continue;
        cost_before[time + 1] = cost;
        ending_at[time] = choice;
      }
    }
    std::vector<Choice> choices;
    for (size_t end = timeline_.length(); end > 0; end = choices.back().first)
      choices.push_back(ending_at[end - 1]);
    std::ranges::reverse(choices);
    return choices;
  }

  MemoryPlan placed(const std::vector<Choice>& choices, int64_t limit) const {
    MemoryPlan plan = place(timeline_, choices, limit);
    // A stage takes spare room if there is any, so the peak is the stage that needs most, not that uses most.
    int64_t peak = 0;
    for (size_t stage = 0; stage < choices.size(); ++stage) {
      const Choice& choice = choices[stage];
      const int64_t need = choice.chain != nullptr
                               ? choice.chain->live - (choice.overlaps ? choice.chain->overwrite.saving : 0) +
                                     least_scratch_of(choice)
                               : timeline_.least_need(choice.first);
      if (need > peak) std::tie(peak, plan.peak_stage) = std::pair(need, stage);
    }
    return plan;
  }

  Timeline timeline_;
  /// By the time at which they end. Empty until a budget calls for them.
  std::vector<std::vector<BandChain>> chains_;
};

/// Past the budget, if nothing fits.
MemoryPlan plan_within(std::span<const Timeline> timelines, int64_t budget, MemoryPlan best) {
  // Bands remove the peak that the first order was chosen for, so another order may then be better.
  for (const Timeline& timeline : timelines) {
    if (best.bytes > budget) best = PlanSearch(timeline).within(budget, std::move(best));
  }
  return best;
}

}  // namespace

MemoryPlan plan(const Problem& problem, std::optional<int64_t> budget) {
  const std::vector<Timeline> timelines = timelines_of(problem);
  MemoryPlan usual = PlanSearch(timelines[0]).balanced();
  if (!budget) return usual;
  MemoryPlan best = plan_within(timelines, *budget, usual);
  // A failure reports its size as the least. As a budget, that size tries other limits, and may find less.
  while (best.bytes > *budget) {
    MemoryPlan again = plan_within(timelines, best.bytes, usual);
    if (again.bytes >= best.bytes) break;
    best = std::move(again);
  }
  return best;
}

}  // namespace rq::memory
