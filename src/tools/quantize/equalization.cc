// Channel c, whose values reach the share r of the tensor's, is divided by s = r^a. The exponent is the one
// with the least expected error in the layers that read the tensor. That has two parts:
//
//   activations:  step^2 * the sum over c of importance[c] * s[c]^2
//   weights:      the sum over rows of step[row]^2 * the sum over c of mean square[c] / s[c]^2
//
// A channel's importance is the sum of the squares of the weights that multiply it.
#include "tools/quantize/equalization.h"

#include <cmath>
#include <numeric>

#include "ops/math/unary.h"

namespace rq::quantizing {
namespace {

struct ChannelStatistics {
  ValueId value;
  int axis;
  Interval bounds;
  /// The upper bound of a ReLU6 that gives the tensor, which scaling leaves where it is.
  double cap;
  std::vector<Interval> extremes;
  std::vector<double> squares = std::vector<double>(extremes.size());
  /// The sum of the fourth powers of each sample's largest magnitude.
  std::vector<double> peak_powers = squares;
  double count = 0;

  void add(const ConstView& view) {
    const std::span<const float> values = view.as<float>();
    const int64_t run = view.extents().slice(view.rank() + axis + 1, view.rank()).product();
    std::vector<Interval> own(extremes.size(), {0, 0});
    for (auto next = values.begin(); next != values.end(); count += static_cast<double>(run)) {
      for (size_t channel = 0; channel < own.size(); ++channel) {
        auto [low, high] = own[channel];
        float sum = 0;
        for (const auto end = next + run; next != end; ++next) {
          low = std::min(low, *next);
          high = std::max(high, *next);
          sum += *next * *next;
        }
        own[channel] = {low, high};
        squares[channel] += sum;
      }
    }
    for (size_t channel = 0; channel < own.size(); ++channel) {
      const Interval told{std::max(own[channel].low, bounds.low), std::min(own[channel].high, bounds.high)};
      extremes[channel] = hull(extremes[channel], told);
      const double peak = std::max(-told.low, told.high);
      peak_powers[channel] += peak * peak * peak * peak;
    }
  }

  /// The very largest value of a channel is luck. Were it evened out, other data would be clipped everywhere.
  double usual_peak(size_t channel) const { return std::sqrt(std::sqrt(peak_powers[channel])); }

  double step_after(std::span<const float> divisors) const {
    Interval all{0, 0};
    for (size_t channel = 0; channel < extremes.size(); ++channel) {
      all = {std::min(all.low, extremes[channel].low / divisors[channel]),
             std::max(all.high, extremes[channel].high / divisors[channel])};
    }
    return (all.high - all.low) / 255;
  }
};

/// share^(eighths / 8), by square roots, which are the same on every machine.
float power_in_eighths(double share, int eighths) {
  const double root = std::sqrt(std::sqrt(std::sqrt(share)));
  double power = 1;
  for (int i = 0; i < eighths; ++i) power *= root;
  return static_cast<float>(power);
}

class ScalingSearch {
 public:
  ScalingSearch(const Graph& graph, const Layers& layers, const Functions& functions, const Scheme& scheme,
                const ChannelGroup& group, std::span<const ChannelStatistics> tensors)
      : graph_(graph),
        layers_(layers),
        functions_(functions),
        scheme_(scheme),
        group_(group),
        tensors_(tensors) {
    for (const ChannelStatistics& tensor : tensors) {
      importances_.push_back(importance_of(tensor.value, tensor.axis));
      for (const NodeId id : graph[tensor.value].readers) {
        const auto layer = layers.find(id);
        if (layer != layers.end() && group.sinks.contains(id)) add_sink(layer->second, tensor);
      }
    }
  }

  ChannelScaling best() const {
    // A channel that the samples hardly show may be larger on other data.
    constexpr double least_share = 1.0 / 1024;
    std::vector<double> shares(group_.channels, least_share);
    for (const ChannelStatistics& tensor : tensors_) {
      double peak = 0;
      for (size_t channel = 0; channel < shares.size(); ++channel)
        peak = std::max(peak, tensor.usual_peak(channel));
      for (size_t channel = 0; peak > 0 && channel < shares.size(); ++channel)
        shares[channel] = std::max(shares[channel], tensor.usual_peak(channel) / peak);
    }
    std::vector<float> divisors(shares.size(), 1);
    const double plain = error_with(divisors);
    ChannelScaling scaling{group_};
    for (int eighths = 1; eighths <= 8; ++eighths) {
      std::ranges::transform(shares, divisors.begin(),
                             [&](double share) { return power_in_eighths(share, eighths); });
      for (const ChannelStatistics& tensor : tensors_) {
        for (size_t channel = 0; channel < divisors.size(); ++channel)
          divisors[channel] =
              std::max(divisors[channel], static_cast<float>(tensor.extremes[channel].high / tensor.cap));
      }
      const double gain = plain / error_with(divisors);
      if (gain > scaling.gain) scaling = {group_, divisors, gain};
    }
    return scaling;
  }

 private:
  /// The largest weight of each row for each channel, and the tensor that it multiplies.
  struct Sink {
    const LinearLayer* layer;
    const ChannelStatistics* input;
    compression::MatrixOf<float> peaks;
  };

  void add_sink(const Layer& layer, const ChannelStatistics& input) {
    const LinearLayer& linear = *layer.linear;
    const size_t width = linear.depth / linear.taps();
    const std::span<const float> weights = graph_.constant(layer.weights)->view().as<float>();
    Sink& sink = sinks_.emplace_back(Sink{&linear, &input, {linear.rows, width}});
    for (size_t column = 0; column < linear.depth; ++column) {
      const size_t channel = linear.channel_at(0, column);
      for (size_t row = 0; row < linear.rows; ++row)
        sink.peaks[row][channel] =
            std::max(sink.peaks[row][channel], std::abs(weights[linear.weight_at(row, column)]));
    }
  }

  /// From the layers that the tensor reaches through activations and the like. Without any, all are alike.
  std::vector<double> importance_of(ValueId start, int start_axis) const {
    std::vector<double> importance(group_.channels);
    std::vector<std::pair<ValueId, int>> queue = {{start, start_axis}};
    std::set<NodeId> visited;
    for (size_t next = 0; next < queue.size(); ++next) {
      const auto [value, axis] = queue[next];
      for (const NodeId id : graph_[value].readers) {
        const Node& node = graph_[id];
        if (!visited.insert(id).second) continue;
        if (const auto layer = layers_.find(id); layer != layers_.end())
          add_importance(layer->second, axis, importance);
        const auto place =
            static_cast<size_t>(std::ranges::find(node.operands, value) - node.operands.begin());
        const std::optional<int> after =
            functions_.contains(node) ? axis : scaled_axis_after(graph_, functions_, node, place, axis);
        if (after) queue.emplace_back(node.result(), *after);
      }
    }
    if (std::ranges::max(importance) == 0) std::ranges::fill(importance, 1);
    return importance;
  }

  void add_importance(const Layer& layer, int axis, std::vector<double>& importance) const {
    if (!layer.linear || channel_axis_of(*layer.linear) != axis) return;
    const LinearLayer& linear = *layer.linear;
    const size_t width = linear.depth / linear.taps();
    if (width * linear.groups != importance.size()) return;
    const std::span<const float> weights = graph_.constant(layer.weights)->view().as<float>();
    for (size_t row = 0; row < linear.rows; ++row) {
      for (size_t column = 0; column < linear.depth; ++column) {
        const double weight = weights[linear.weight_at(row, column)];
        importance[linear.channel_at(row, column)] += weight * weight;
      }
    }
  }

  double weight_error(const Sink& sink, std::span<const float> divisors) const {
    const size_t width = sink.peaks.columns();
    const size_t rows = sink.layer->rows / sink.layer->groups;
    const double levels = (1 << (scheme_.base_weight_bits - 1)) - 1;
    double error = 0;
    for (size_t group = 0; group < sink.layer->groups; ++group) {
      const std::span<const float> own = divisors.subspan(group * width, width);
      double squares = 0;
      for (size_t k = 0; k < width; ++k)
        squares += sink.input->squares[group * width + k] / (own[k] * own[k]);
      for (size_t row = group * rows; row < (group + 1) * rows; ++row) {
        float peak = 0;
        for (size_t k = 0; k < width; ++k) peak = std::max(peak, sink.peaks[row][k] * own[k]);
        error += peak * peak / (levels * levels) * squares;
      }
    }
    return error * static_cast<double>(sink.layer->taps()) / std::max(sink.input->count, 1.0);
  }

  double error_with(std::span<const float> divisors) const {
    // Fitting the rounding takes away much of the weights' error.
    constexpr double left_by_fitting = 0.25;
    const double finer = scheme_.base_activation_bits == 16 ? 0x1p-12 : 1;
    double error = 0;
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const double step = tensors_[i].step_after(divisors);
      for (size_t channel = 0; channel < divisors.size(); ++channel)
        error += finer * step * step * importances_[i][channel] * divisors[channel] * divisors[channel];
    }
    for (const Sink& sink : sinks_) error += left_by_fitting * weight_error(sink, divisors);
    return error;
  }

  const Graph& graph_;
  const Layers& layers_;
  const Functions& functions_;
  const Scheme& scheme_;
  const ChannelGroup& group_;
  std::span<const ChannelStatistics> tensors_;
  std::vector<std::vector<double>> importances_;
  std::vector<Sink> sinks_;
};

bool breaks_integers(const Graph& graph, const ChannelGroup& group, const Placement& placement) {
  const auto is_cheap_integer = [&](NodeId id) {
    return id != NodeId::none && placement.is_integer[index_of(id)] && !group.takes_scaled(id, graph[id]);
  };
  return std::ranges::any_of(group.entries,
                             [&](ValueId value) {
                               return graph[value].producer != NodeId::none &&
                                      placement.is_integer[index_of(graph[value].producer)];
                             }) ||
         std::ranges::any_of(group.exits, [&](ValueId value) {
           return std::ranges::any_of(graph[value].readers, is_cheap_integer);
         });
}

}  // namespace

std::vector<ChannelScaling> plan_equalization(const Graph& graph, const Layers& layers, const Placer& placer,
                                              const Scheme& scheme, const CalibrationData& data,
                                              ThreadPool& pool, Progress progress) {
  const std::vector<ValueId> listed = placer.rounded_values();
  std::set<ValueId> rounded(listed.begin(), listed.end());
  for (const auto& [id, layer] : layers) {
    if (layer.linear) rounded.insert(layer.linear->input);
  }
  std::vector<ChannelGroup> groups = find_channel_groups(graph, layers, placer.functions(), rounded);
  if (scheme.is_whole) std::erase_if(groups, std::mem_fn(&ChannelGroup::adds_nodes));
  if (groups.empty()) return {};

  std::vector<ChannelStatistics> tensors;
  std::vector<size_t> starts = {0};
  for (const ChannelGroup& group : groups) {
    for (const auto& [value, axis] : group.axes) {
      const Node* producer = graph.producer(value);
      const double cap =
          producer != nullptr && producer->op.is<ops::Clip>() ? producer->op.clamp()->max : INFINITY;
      if (!rounded.contains(value) && std::isinf(cap)) continue;
      tensors.push_back({value, axis, placer.functions().unsaturated_interval(value), cap,
                         std::vector<Interval>(group.channels, {0, 0})});
    }
    starts.push_back(tensors.size());
  }
  std::vector<ValueId> shown(tensors.size());
  std::ranges::transform(tensors, shown.begin(), &ChannelStatistics::value);
  Probe probe(graph, port_values(graph.inputs()), shown, {.threads = pool.size()});
  data.stream(
      graph, probe, pool, [&](size_t place, const ConstView& view) { tensors[place].add(view); }, progress);

  const Placement placement = placer.place(all_at(layers, Precision::base));
  std::vector<ChannelScaling> scalings(groups.size());
  pool.run(std::ssize(groups), [&](int64_t task, int /*thread*/) {
    const auto i = static_cast<size_t>(task);
    const std::span own = std::span(tensors).subspan(starts[i], starts[i + 1] - starts[i]);
    scalings[i] = ScalingSearch(graph, layers, placer.functions(), scheme, groups[i], own).best();
    scalings[i].breaks_integers = breaks_integers(graph, groups[i], placement);
  });
  std::erase_if(scalings,
                [](const ChannelScaling& each) { return each.gain < (each.group.adds_nodes() ? 2 : 1.05); });
  return scalings;
}

}  // namespace rq::quantizing
