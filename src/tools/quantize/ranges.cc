#include "tools/quantize/ranges.h"

#include <cmath>
#include <numeric>

#include "ops/math/binary.h"
#include "ops/math/softmax.h"
#include "ops/math/unary.h"
#include "ops/tensor/concat.h"
#include "tools/graph_queries.h"
#include "tools/quantize/graph_copy.h"

namespace rq::quantizing {
namespace {

Interval extremes_of(std::span<const float> values) {
  constexpr size_t lanes = 16;
  std::array<Interval, lanes> parts;
  parts.fill({0, 0});
  for (size_t i = 0; i < values.size(); ++i)
    parts[i % lanes] = hull(parts[i % lanes], {values[i], values[i]});
  return std::accumulate(parts.begin(), parts.end(), parts[0], hull);
}

/// What a value's readers can tell apart, for each of `gains` in turn over runs of `run` elements.
struct SaturationBounds {
  Interval interval{};
  std::vector<float> gains = {1};
  int trailing_axes = 0;

  bool is_open() const { return std::isinf(interval.low) && std::isinf(interval.high); }

  std::vector<float> clamped(const ConstView& view) const {
    std::vector<float> values = view.floats();
    const int64_t run = gains.size() == 1
                            ? view.size()
                            : view.extents().slice(view.rank() - trailing_axes, view.rank()).product();
    for (auto next = values.begin(); next != values.end();) {
      for (const float gain : gains) {
        const float low = interval.low / gain;
        const float high = interval.high / gain;
        for (const auto end = next + run; next != end; ++next) *next = std::min(std::max(*next, low), high);
      }
    }
    return values;
  }
};

/// It looks past a positive factor for each channel, as an equalization leaves one.
SaturationBounds telling_bounds(const Graph& graph, const Functions& functions, ValueId value) {
  const Node* next = graph.sole_reader(value);
  const auto* binary = next != nullptr ? next->op.as<ops::Binary>() : nullptr;
  const Tensor* gains = binary != nullptr && binary->function == ops::BinaryFunction::mul
                            ? float_constant(graph, next->operands[1])
                            : nullptr;
  if (gains == nullptr || functions.contains(*next)) return {functions.unsaturated_interval(value)};
  const ConstView view = gains->view();
  const bool is_column = view.extents()[0] == view.size() && graph.type(value) == graph.type(next->result());
  if (!is_column || !(std::ranges::min(view.as<float>()) > 0)) return {};
  return {functions.unsaturated_interval(next->result()), view.floats(), view.rank() - 1};
}

/// The largest of some scores decides the answer, however rarely one is so large.
std::set<ValueId> scores_of(const Graph& graph) {
  std::set<ValueId> scores;
  for (const Port& output : graph.outputs()) {
    for (const ValueId value : {output.value, comparing::logits_of(graph, output.value)})
      scores.insert({value, comparing::source_of_copies(graph, value)});
  }
  return scores;
}

/// The range that TFLite's 8-bit kernel gives a value, if there is one and the value fills half of it.
std::optional<Interval> range_in_tflite(const Node* producer, const Interval& seen) {
  if (producer == nullptr) return std::nullopt;
  if (producer->op.is<ops::Softmax>()) return Interval{0, 255.0F / 256};
  const auto* unary = producer->op.as<ops::Unary>();
  if (unary == nullptr || seen.high - seen.low < 0.5F) return std::nullopt;
  if (unary->function == ops::UnaryFunction::sigmoid) return Interval{0, 255.0F / 256};
  return unary->function == ops::UnaryFunction::tanh ? std::optional(Interval{-1, 127.0F / 128})
                                                     : std::nullopt;
}

}  // namespace

void Histogram::add(std::span<const float> values) {
  extremes_ = hull(extremes_, extremes_of(values));
  int doublings = 0;
  for (; std::max(-extremes_.low, extremes_.high) >= width_ * (half - 1); width_ *= 2) ++doublings;
  if (doublings > 0) {
    const std::vector<int64_t> narrow = std::exchange(counts_, std::vector<int64_t>(2 * half));
    for (int64_t i = 0; i < 2 * half; ++i)
      counts_[half + ((i - half) >> std::min(doublings, 32))] += narrow[i];
  }
  const float per_width = 1 / width_;
  for (const float value : values) {
    const float position = value * per_width;
    const auto whole = static_cast<int64_t>(position);
    counts_[half + whole - (static_cast<float>(whole) > position ? 1 : 0)] += value != 0 ? 1 : 0;
  }
}

double Histogram::clipping_error(double bound) const {
  double error = 0;
  const int64_t way = bound > 0 ? 1 : -1;
  for (int64_t i = half + static_cast<int64_t>(bound / width_); bound != 0 && i >= 0 && i < 2 * half;
       i += way) {
    const double excess = ((static_cast<double>(i - half) + 0.5) * width_ - bound) * static_cast<double>(way);
    if (excess > 0) error += static_cast<double>(counts_[i]) * excess * excess;
  }
  return error;
}

Interval Histogram::best_range(double caution) const {
  if (std::isinf(caution)) return extremes_;
  struct Bound {
    double value;
    double error;
  };
  const auto bounds_within = [&](double extreme) {
    constexpr int count = 96;
    std::vector<Bound> bounds = {{extreme, 0}};
    for (int i = 1; i < count; ++i) bounds.push_back({extreme *= 0.97, caution * clipping_error(extreme)});
    return bounds;
  };
  const auto values = static_cast<double>(std::accumulate(counts_.begin(), counts_.end(), int64_t{0}));
  const auto error_of = [&](const Bound& low, const Bound& high) {
    const double step = (high.value - low.value) / 255;
    return low.error + high.error + values * step * step / 12;
  };
  const std::vector<Bound> highs = bounds_within(extremes_.high);
  Interval best = extremes_;
  // For a small gain nothing is clipped: pixels, say, may lie exactly on the levels of their whole range.
  double least = 0.9 * error_of({extremes_.low, 0}, highs.front());
  for (const Bound& low : bounds_within(extremes_.low)) {
    for (const Bound& high : highs) {
      if (error_of(low, high) >= least) continue;
      least = error_of(low, high);
      best = {static_cast<float>(low.value), static_cast<float>(high.value)};
    }
  }
  return best;
}

Histograms observe_values(const Graph& graph, const Placer& placer, const CalibrationData& data,
                          ThreadPool& pool, Progress progress) {
  const std::vector<ValueId> values = placer.rounded_values();
  if (values.empty()) return {};
  Histograms histograms;
  std::vector<SaturationBounds> bounds;
  for (const ValueId value : values) {
    histograms[value];
    bounds.push_back(telling_bounds(graph, placer.functions(), value));
  }
  Probe probe(graph, port_values(graph.inputs()), values, {.threads = pool.size()});
  const auto observe = [&](size_t place, const ConstView& view) {
    Histogram& histogram = histograms.at(values[place]);
    if (bounds[place].is_open()) return histogram.add(view.as<float>());
    histogram.add(bounds[place].clamped(view));
  };
  data.stream(graph, probe, pool, observe, progress);
  return histograms;
}

std::set<NodeId> mixed_range_concats(const Graph& graph, const Histograms& histograms) {
  constexpr float widest_ratio = 8;
  std::set<NodeId> joins;
  for (const NodeId id : graph.nodes()) {
    if (!graph[id].op.is<ops::Concat>()) continue;
    std::set<float> spans;
    for (const ValueId part : graph[id].operands) {
      if (const auto seen = histograms.find(part); seen != histograms.end())
        spans.insert(seen->second.extremes().high - seen->second.extremes().low);
      // What is joined later inherits the fault.
      const Node* earlier = graph.producer(comparing::source_of_copies(graph, part));
      if (earlier != nullptr && joins.contains(graph[earlier->result()].producer)) joins.insert(id);
    }
    if (!spans.empty() && *spans.rbegin() > widest_ratio * *spans.begin()) joins.insert(id);
  }
  return joins;
}

Ranges::Ranges(const Graph& graph, const Histograms& histograms, const Scheme& scheme, double caution)
    : graph_(&graph), for_tflite_(scheme.for_tflite) {
  const std::set<ValueId> scores = scores_of(graph);
  for (const auto& [value, histogram] : histograms) {
    const Interval seen = histogram.extremes();
    const std::optional<Interval> fixed =
        for_tflite_ ? range_in_tflite(graph.producer(value), seen) : std::nullopt;
    // With 16 bits there are levels to spare for values that no sample showed.
    ranges_[value] = {fixed.value_or(scores.contains(value) ? seen : histogram.best_range(caution)),
                      fixed.value_or(Interval{2 * seen.low, 2 * seen.high})};
  }
}

Ranges::Both Ranges::of(ValueId value) const {
  if (const auto known = ranges_.find(value); known != ranges_.end()) return known->second;
  const Tensor* constant = float_constant(*graph_, value);
  const Interval range = constant != nullptr ? extremes_of(constant->view().as<float>()) : Interval{0, 0};
  return {range, range};
}

Ranges Ranges::shared_by(std::span<const std::vector<ValueId>> groups) const {
  Ranges shared = *this;
  // Groups overlap, so this repeats until no range grows.
  for (bool grows = true; std::exchange(grows, false);) {
    for (const std::vector<ValueId>& group : groups) {
      Both all{{0, 0}, {0, 0}};
      for (const ValueId value : group)
        all = {hull(all.clipped, shared.of(value).clipped), hull(all.whole, shared.of(value).whole)};
      for (const ValueId value : group) {
        grows = grows || shared.of(value) != all;
        shared.ranges_[value] = all;
      }
    }
  }
  return shared;
}

Type Ranges::encoding(ValueId value, int bits) const {
  const auto usable = [](double step) { return step > 0x1p-60 ? static_cast<float>(step) : 1.0F / 255; };
  if (bits == 16) {
    const auto [low, high] = of(value).whole;
    return {DType::i16, {}, Quantization::per_tensor(usable(std::max(-low, high) / 32767.0), 0)};
  }
  const auto [low, high] = of(value).clipped;
  const float scale = usable((double{high} - low) / 255);
  const auto zero_point = static_cast<int32_t>(std::rint(-low / scale));
  // ONNX Runtime's kernels for x86 take unsigned activations.
  if (!for_tflite_) return {DType::u8, {}, Quantization::per_tensor(scale, zero_point)};
  return {DType::i8, {}, Quantization::per_tensor(scale, zero_point - 128)};
}

}  // namespace rq::quantizing
