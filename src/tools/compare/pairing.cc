#include "tools/compare/pairing.h"

#include <unordered_map>
#include <unordered_set>

#include "tools/compare/similarity.h"
#include "tools/graph_queries.h"

namespace rq::comparing {
namespace {

/// A similarity of this many dB is no coincidence.
constexpr double convincing = 15;
/// In dB, like the bonuses in similarity.cc.
constexpr double bonus_for_same_node = 2;
/// Each search is bounded, so that the work stays linear in the number of nodes.
constexpr size_t most_visited = 512;
constexpr size_t most_scored = 24;

/// The most GEMMs on a path from an input to the node's results, given that figure for what it reads.
int64_t gemm_depth(const Node& node, const std::vector<int64_t>& depths) {
  int64_t depth = 0;
  if (node.op.kind() == Kind::shape_query) return depth;
  for (const ValueId read : node.reads()) depth = std::max(depth, depths[index_of(read)]);
  return depth + (node.op.kind() == Kind::gemm ? 1 : 0);
}

/// A poor similarity means either a faulty layer, which must be paired, or a tensor that has no counterpart,
/// which must not: an accumulator whose scale comes later, say. What follows tells them apart. The layers
/// after a faulty one match the baseline's if those are given the faulty tensor, and otherwise they match if
/// they are not. So such a pair stays in doubt, and the baseline is kept both with and without the doubtful
/// pairs.
class Pairer {
 public:
  Pairer(const GraphRun& candidate, const GraphRun& baseline, NodeProbes& probes)
      : candidate_(candidate),
        baseline_(baseline),
        with_all_(probes, baseline.tensors),
        with_sure_(probes, baseline.tensors),
        candidate_is_data_(data_values(candidate.graph)),
        baseline_is_data_(data_values(baseline.graph)),
        partners_(candidate.graph.value_count()),
        times_taken_(baseline.graph.value_count()),
        candidate_depths_(candidate.graph.value_count()),
        baseline_depths_(baseline.graph.value_count()) {
    for (const NodeId id : baseline.graph.nodes()) {
      const int64_t depth = gemm_depth(baseline.graph[id], baseline_depths_);
      for (const ValueId result : baseline.graph[id].results) {
        baseline_depths_[index_of(result)] = depth;
        if (baseline_is_data_[index_of(result)]) by_name_[bare_name(baseline.graph[result].name)] = result;
      }
    }
    by_name_.erase("");
  }

  std::vector<TensorPair> run(std::vector<TensorPair> pairs) {
    const Graph& graph = candidate_.graph;
    for (const TensorPair& input : pairs) accept({.pair = input, .snr = Similarity::perfect_snr}, true);
    std::vector<ValueId> order;
    for (const NodeId id : graph.nodes()) {
      const int64_t depth = gemm_depth(graph[id], candidate_depths_);
      for (const ValueId result : graph[id].results) {
        candidate_depths_[index_of(result)] = depth;
        if (candidate_is_data_[index_of(result)]) find_partner(order.emplace_back(result));
      }
    }
    pair_remaining_outputs();
    for (const ValueId value : order) {
      if (partner(value)) pairs.push_back(partner(value)->similarity.pair);
    }
    return pairs;
  }

 private:
  struct Partner {
    Similarity similarity;
    bool sure = false;
  };

  /// The nearest paired values before one.
  struct Sources {
    std::vector<ValueId> nearest;
    /// Doubtful ones that the search went past.
    std::vector<ValueId> passed;
  };

  std::optional<Partner>& partner(ValueId value) { return partners_[index_of(value)]; }
  const TensorPair& pair_of(ValueId value) { return partner(value)->similarity.pair; }
  const Tensor& tensor_at(ValueId value) const { return *candidate_.tensors[index_of(value)]; }

  void accept(const Similarity& similarity, bool sure) {
    const TensorPair& pair = similarity.pair;
    partner(pair.candidate) = {similarity, sure};
    times_taken_[index_of(pair.baseline)] += 1;
    candidate_depths_[index_of(pair.candidate)] = baseline_depths_[index_of(pair.baseline)];
  }

  void withdraw(ValueId value) {
    with_all_.restore(pair_of(value));
    with_sure_.restore(pair_of(value));
    times_taken_[index_of(pair_of(value).baseline)] -= 1;
    partner(value).reset();
  }

  Sources sources_of(ValueId value, bool only_sure) {
    Sources sources;
    std::unordered_set<ValueId> seen;
    std::vector<ValueId> queue{value};
    for (size_t next = 0; next < std::min(queue.size(), most_visited); ++next) {
      for (const ValueId read : candidate_.graph.producer(queue[next])->reads()) {
        if (!candidate_is_data_[index_of(read)] || !seen.insert(read).second) continue;
        const bool stops = partner(read) && (partner(read)->sure || !only_sure);
        if (partner(read)) (stops ? sources.nearest : sources.passed).push_back(read);
        if (!stops && candidate_.graph.producer(read) != nullptr) queue.push_back(read);
      }
    }
    return sources;
  }

  /// The baseline's values from the sources' partners onward that lie behind as many GEMMs, the nearest
  /// first.
  std::vector<ValueId> proposals(ValueId value, const std::vector<ValueId>& sources) {
    const int64_t depth = candidate_depths_[index_of(value)];
    std::vector<ValueId> queue;
    std::unordered_set<ValueId> seen;
    const auto reach = [&](ValueId next) {
      if (baseline_is_data_[index_of(next)] && baseline_depths_[index_of(next)] <= depth &&
          seen.insert(next).second)
        queue.push_back(next);
    };
    for (const ValueId source : sources) reach(pair_of(source).baseline);
    const size_t starts = queue.size();
    for (size_t next = 0; next < queue.size(); ++next) {
      for (const NodeId reader : baseline_.graph[queue[next]].readers) {
        if (queue.size() >= starts + most_visited) break;
        for (const ValueId result : baseline_.graph[reader].results) reach(result);
      }
    }
    std::erase_if(queue, [&](ValueId next) {
      return baseline_depths_[index_of(next)] != depth || !can_pair(candidate_, baseline_, {value, next});
    });
    // If there are too many proposals, those that have a partner already are dropped first.
    if (queue.size() > most_scored) {
      const auto is_taken = [&](ValueId next) { return times_taken_[index_of(next)] > 0; };
      queue.erase(std::remove_if(queue.begin() + 1, queue.end(), is_taken), queue.end());
      queue.resize(std::min(queue.size(), most_scored));
    }
    return queue;
  }

  /// Breaks the tie between a tensor and its operand when their values are equal, as after adding a state of
  /// zeros. A node that computes prefers a proposal that has no partner yet. A conversion prefers its
  /// operand's partner, unless the baseline has the same conversion.
  bool mirrors_node(const Node& node, ValueId proposal) const {
    const bool is_new = times_taken_[index_of(proposal)] == 0;
    if (!is_conversion(node)) return is_new;
    const Node* producer = baseline_.graph.producer(proposal);
    const Node* reader = baseline_.graph.sole_reader(proposal);
    if (is_new) return producer != nullptr && producer->op.name() == node.op.name();
    return reader == nullptr || reader->op.name() != node.op.name();
  }

  std::optional<Similarity> best_similarity(ValueId value, const std::vector<ValueId>& sources,
                                            WhatIf& baseline) {
    const Node& node = *candidate_.graph.producer(value);
    RelativeLayout usual = RelativeLayout::same;
    for (const ValueId source : sources) {
      baseline.replace(pair_of(source), tensor_at(source));
      if (usual == RelativeLayout::same) usual = pair_of(source).layout;
    }
    std::optional<Similarity> best;
    const auto consider = [&](ValueId proposal) {
      const Tensor* values = baseline[proposal];
      if (values == nullptr || values->type().element_count() != tensor_at(value).type().element_count())
        return;
      Similarity similarity = similarity_of(candidate_, baseline_, {value, proposal, usual}, *values);
      similarity.score += mirrors_node(node, proposal) ? bonus_for_same_node : 0;
      if (!best || similarity.score > best->score) best = similarity;
    };
    for (const ValueId proposal : proposals(value, sources)) consider(proposal);

    const auto named = by_name_.find(bare_name(candidate_.graph[value].name));
    if (named != by_name_.end() && (!best || best->snr < convincing) &&
        can_pair(candidate_, baseline_, {value, named->second}))
      consider(named->second);
    return best;
  }

  /// Where the candidate has several nodes for one of the baseline's, as with a batch normalization that
  /// only the baseline has folded, only the last has a partner. Returns whether `value` has taken it over.
  bool takes_over(ValueId value, ValueId earlier) {
    if (candidate_.graph.producer(earlier) == nullptr) return false;
    const Partner before = *partner(earlier);
    withdraw(earlier);
    const std::vector<ValueId> sources = sources_of(value, false).nearest;
    const std::optional<Similarity> similarity = best_similarity(value, sources, with_all_);
    const bool is_better = similarity && similarity->snr > before.similarity.snr + 1;
    if (is_better) {
      settle(*similarity, sources);
    } else {
      accept(before.similarity, before.sure);
    }
    return is_better;
  }

  /// Returns whether `value` is explained far better without the doubtful pairs, which are then withdrawn.
  bool refutes_doubtful(ValueId value, const std::optional<Similarity>& with_them) {
    const Sources sources = sources_of(value, true);
    if (sources.passed.empty()) return false;
    const std::optional<Similarity> without = best_similarity(value, sources.nearest, with_sure_);
    // A few elements may agree by luck.
    const double margin = tensor_at(value).type().element_count() >= 16 ? 6 : 20;
    if (!without || without->snr < convincing || (with_them && without->snr < with_them->snr + margin))
      return false;
    for (const ValueId doubtful : sources.passed) withdraw(doubtful);
    accept(*without, true);
    return true;
  }

  void settle(const Similarity& similarity, const std::vector<ValueId>& sources) {
    const bool fits = similarity.snr >= convincing;
    // A GEMM that matches confirms its operands' pairs. An activation function does not, since it would match
    // on a rescaled operand too.
    if (fits && candidate_.graph.producer(similarity.pair.candidate)->op.kind() == Kind::gemm) {
      for (const ValueId source : sources) partner(source)->sure = true;
    }
    const auto is_sure = [&](ValueId source) { return partner(source)->sure; };
    accept(similarity, fits && std::all_of(sources.begin(), sources.end(), is_sure));
  }

  /// A tensor cannot come before its own source. So a source that fitted poorly somewhere later was
  /// misplaced.
  void withdraw_misplaced(std::vector<ValueId>& sources, const Similarity& found) {
    const auto place = [&](const TensorPair& pair) { return baseline_.graph[pair.baseline].producer; };
    std::erase_if(sources, [&](ValueId source) {
      const bool is_misplaced =
          partner(source)->similarity.snr < convincing && place(pair_of(source)) > place(found.pair);
      if (is_misplaced) withdraw(source);
      return is_misplaced;
    });
  }

  void find_partner(ValueId value) {
    const Node& node = *candidate_.graph.producer(value);
    std::vector<ValueId> sources = sources_of(value, false).nearest;
    const std::optional<Similarity> best = best_similarity(value, sources, with_all_);
    if (refutes_doubtful(value, best) || !best) return;
    if (best->snr >= convincing) withdraw_misplaced(sources, *best);

    const auto shared = std::find_if(sources.begin(), sources.end(), [&](ValueId source) {
      return pair_of(source).baseline == best->pair.baseline;
    });
    const bool is_extra_node = shared != sources.end() && !is_conversion(node) && !is_copy(node);
    if (is_extra_node && takes_over(value, *shared)) return;
    // A copy makes no error, so one that does not fit is in another order.
    const bool may_be_faulty = best->same_name || (best->same_shape && !is_copy(node) && !is_extra_node);
    if (best->snr >= convincing || may_be_faulty) settle(*best, sources);
  }

  /// Outputs that are still unpaired are paired by position, however different their values are.
  void pair_remaining_outputs() {
    const std::vector<Port>& ours = candidate_.graph.outputs();
    const std::vector<Port>& theirs = baseline_.graph.outputs();
    for (size_t i = 0; i < ours.size() && ours.size() == theirs.size(); ++i) {
      const ValueId value = ours[i].value;
      const ValueId other = theirs[i].value;
      if (partner(value) || times_taken_[index_of(other)] > 0 ||
          !can_pair(candidate_, baseline_, {value, other}))
        continue;
      accept(similarity_of(candidate_, baseline_, {value, other}, *baseline_.tensors[index_of(other)]), true);
    }
  }

  GraphRun candidate_;
  GraphRun baseline_;
  WhatIf with_all_;
  WhatIf with_sure_;
  std::vector<bool> candidate_is_data_;
  std::vector<bool> baseline_is_data_;
  std::vector<std::optional<Partner>> partners_;
  std::vector<int> times_taken_;
  /// Counted as in the baseline, from the latest pairs onward.
  std::vector<int64_t> candidate_depths_;
  std::vector<int64_t> baseline_depths_;
  std::unordered_map<std::string_view, ValueId> by_name_;
};

}  // namespace

std::vector<TensorPair> pair_tensors(const GraphRun& candidate, const GraphRun& baseline,
                                     const std::vector<TensorPair>& inputs, NodeProbes& probes) {
  return Pairer(candidate, baseline, probes).run(inputs);
}

std::vector<TensorPair> pair_with_itself(const Graph& graph) {
  const std::vector<bool> is_data = data_values(graph);
  std::vector<TensorPair> pairs;
  for (const Port& input : graph.inputs()) pairs.push_back({input.value, input.value});
  for (const NodeId id : graph.nodes()) {
    for (const ValueId result : graph[id].results) {
      if (is_data[index_of(result)]) pairs.push_back({result, result});
    }
  }
  return pairs;
}

}  // namespace rq::comparing
