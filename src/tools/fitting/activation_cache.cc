#include "tools/fitting/activation_cache.h"

#include <array>

#include "ir/subgraph.h"

namespace rq::compression {

Probe ActivationCache::probe(std::vector<ValueId> shown, ConstantOverrides overrides) const {
  overrides.insert(overrides_.begin(), overrides_.end());
  std::vector<ValueId> fed = port_values(graph_.inputs());
  fed.insert(fed.end(), cached_.begin(), cached_.end());
  return {graph_, std::move(fed), std::move(shown), {.threads = threads_}, overrides};
}

void ActivationCache::cache(ValueId value) {
  std::set<ValueId> known(cached_.begin(), cached_.end());
  if (samples_.empty() || graph_.producer(value) == nullptr || known.contains(value)) return;
  // A residual path leaves from a node on the way, and would otherwise be computed from the inputs again.
  for (const NodeId id :
       nodes_needed(graph_, std::array{value}, [&](ValueId read) { return known.contains(read); }))
    known.insert(graph_[id].results.begin(), graph_[id].results.end());
  std::set<ValueId> needed;
  nodes_needed(graph_, port_values(graph_.outputs()), [&](ValueId read) {
    if (known.contains(read)) needed.insert(read);
    return known.contains(read);
  });
  // A network has a few open branches at a time. With very many, feeding them would cost more than it saves.
  constexpr size_t most_tensors = 32;
  int64_t bytes = 0;
  std::vector<ValueId> fresh;
  for (const ValueId each : needed) {
    if (!graph_.type(each).is_static()) return;
    bytes += graph_.type(each).byte_count();
    if (std::ranges::count(cached_, each) == 0) fresh.push_back(each);
  }
  if (!needed.contains(value) || needed.size() > most_tensors ||
      bytes > most_held_bytes / std::ssize(samples_))
    return;

  Probe computing = probe(fresh);
  for (Sample& sample : samples_) {
    std::ranges::move(run_sample(computing, sample), std::back_inserter(sample.inputs));
    for (ptrdiff_t i = std::ssize(cached_); i-- > 0;) {
      if (!needed.contains(cached_[i]))
        sample.inputs.erase(sample.inputs.begin() + std::ssize(graph_.inputs()) + i);
    }
  }
  std::erase_if(cached_, [&](ValueId each) { return !needed.contains(each); });
  cached_.insert(cached_.end(), fresh.begin(), fresh.end());
}

void ActivationCache::advance_to(NodeId next) {
  std::vector<ValueId> live;
  for (size_t index = 0; index < index_of(next); ++index) {
    std::ranges::copy_if(
        graph_[static_cast<NodeId>(index)].results, std::back_inserter(live), [&](ValueId value) {
          return std::ranges::any_of(graph_[value].readers, [&](NodeId reader) { return reader >= next; });
        });
  }
  if (samples_.empty() || live.empty() || live == cached_) return;

  Probe computing = probe(live);
  std::vector<Tensor> tensors = run_sample(computing, samples_.front());
  if (total_bytes(tensors) > most_held_bytes / std::ssize(samples_)) return;
  for (Sample& sample : samples_) {
    if (&sample != &samples_.front()) tensors = run_sample(computing, sample);
    sample.inputs.resize(graph_.inputs().size());
    sample.inputs.insert(sample.inputs.end(), tensors.begin(), tensors.end());
  }
  cached_ = std::move(live);
}

}  // namespace rq::compression
