#include "backends/cpu/packing/filters.h"

#include <numeric>

namespace rq::cpu {
namespace {

namespace operand = ops::products;

/// Reads one output channel at a time, and notes what its sum can be.
class FilterReader {
 public:
  explicit FilterReader(const Layer& layer)
      : layer_(layer),
        site_(layer.site),
        rescale_(layer.rescale),
        range_(byte_range(site_.result(), layer.clamp)),
        weights_(site_.constant(layer.weights)) {
    if (site_.has(layer.bias)) biases_ = site_.constant(layer.bias).view().integers();
    if (site_.has(layer.weights_zero_point))
      zero_points_ = site_.constant(layer.weights_zero_point).view().integers();
    if (!layer.channels_last) return;
    const Extents extents = weights_.type().extents();
    weights_ = Tensor::make({weights_.type().element, {extents[1], extents[0]}}, [&](const View& transposed) {
      site_.kernels().transpose(weights_.bytes().data(), extents[1], transposed.data(), extents[0],
                                extents[1], extents[0], 1);
    });
  }

  /// The weights, less their zero point.
  ChannelSum read(int64_t channel, std::span<int16_t> weights) const {
    const int offset = is_signed(weights_.type().element) ? 128 : 0;
    const auto zero_point = zero_points_.empty()
                                ? weights_.type().quantization.zero_point(channel)
                                : static_cast<int32_t>(zero_points_[zero_points_.size() == 1 ? 0 : channel]);
    const auto* stored =
        reinterpret_cast<const uint8_t*>(weights_.bytes().data()) + channel * std::ssize(weights);
    site_.kernels().widen(stored, static_cast<uint8_t>(offset), zero_point + offset, weights.data(),
                          std::ssize(weights));

    const int64_t bias = biases_.empty() ? 0 : biases_[channel];
    const bool zero_point_is_known = !site_.has(layer_.x_zero_point);
    ChannelSum sum =
        sum_of_products(weights, zero_point_is_known ? site_.type(operand::x).quantization.zero_point() : 0,
                        bias, rescale_ ? rescale_.at(channel) : Multiplier());
    if (!zero_point_is_known && std::abs(bias) <= INT32_MAX) {
      const int64_t spread = sum.range.max - sum.range.min;
      sum.range = {bias - spread, bias + spread};
    }
    if (rescale_ && simplify_if_constant(sum, rescale_.rounding, range_))
      std::fill(weights.begin(), weights.end(), 0);
    return sum;
  }

  std::optional<StageBlocks> stage(std::span<const ChannelSum> slots) const {
    const int lanes = site_.kernels().lanes;
    return rescale_ ? StageBlocks::for_bytes(slots, rescale_.rounding, range_, lanes)
                    : StageBlocks::for_sums(slots, lanes);
  }

 private:
  const Layer& layer_;
  const Site& site_;
  const ops::Rescale& rescale_;
  kernels::ByteRange range_;
  Tensor weights_;
  std::vector<int64_t> biases_;
  std::vector<int64_t> zero_points_;
};

PackedKey arithmetic_key(std::string_view kind, const Layer& layer) {
  const Site& site = layer.site;
  PackedKey key(kind);
  key.add(site.type(operand::x).quantization.zero_point(), site.has(layer.x_zero_point),
          site.result().quantization.zero_point(), layer.clamp.min, layer.clamp.max, layer.rescale.rounding,
          layer.channels_last)
      .add(layer.rescale.multipliers);
  return key;
}

/// Calls `place(channel, k, value)` with k = 0 for the bias, and 1 onward for the weights.
template <class Place>
void for_each_float_weight(const Site& site, const Place& place) {
  const Tensor tensor = site.constant(operand::weights);
  const std::span<const float> weights = tensor.view().as<float>();
  const int64_t channels = site.extents(operand::weights)[0];
  const int64_t depth = std::ssize(weights) / channels;
  const std::vector<float> biases =
      site.has(operand::bias) ? site.constant(operand::bias).view().floats() : std::vector<float>(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    place(channel, 0, biases[channel]);
    for (int64_t k = 0; k < depth; ++k) place(channel, 1 + k, weights[channel * depth + k]);
  }
}

/// Twice Winograd's transform of three taps, for all the channels of each. The steps are between taps.
void spread_taps(const int16_t* __restrict taps, int64_t tap_step, int16_t* __restrict out, int64_t out_step,
                 int64_t channels) {
  for (int64_t c = 0; c < channels; ++c) {
    const int ends = taps[c] + taps[2 * tap_step + c];
    out[c] = static_cast<int16_t>(2 * taps[c]);
    out[out_step + c] = static_cast<int16_t>(ends + taps[tap_step + c]);
    out[2 * out_step + c] = static_cast<int16_t>(ends - taps[tap_step + c]);
    out[3 * out_step + c] = static_cast<int16_t>(2 * taps[2 * tap_step + c]);
  }
}

std::shared_ptr<const WideFilters> with_stage(Buffer weights, std::optional<StageBlocks> stage) {
  return stage ? std::make_shared<const WideFilters>(WideFilters{std::move(weights), std::move(*stage)})
               : nullptr;
}

bool has_constant_filters(const Layer& layer) {
  const Site& site = layer.site;
  return site.is_constant(layer.weights) && site.is_constant_or_omitted(layer.bias) &&
         site.is_constant_or_omitted(layer.weights_zero_point);
}

}  // namespace

bool Layer::has_byte_filters() const {
  const Element result = site.result().element;
  return site.element(operand::x) == Element::u8 && has_constant_filters(*this) &&
         bits_of(site.element(weights)) <= 8 &&
         (rescale ? result == Element::u8 : bytes_of(result) == 4 && clamp.is_open());
}

bool Layer::has_float_filters() const {
  return site.element(operand::x) == Element::f32 && has_constant_filters(*this);
}

std::shared_ptr<const GroupFilters> pack_gemm_filters(const Layer& layer, int64_t groups, Segments segments) {
  const Site& site = layer.site;
  PackedKey key = arithmetic_key("gemm", layer);
  key.add(groups, segments.count);
  return site.packed<GroupFilters>(std::move(key), [&]() -> std::shared_ptr<const GroupFilters> {
    const FilterReader reader(layer);
    const int64_t columns = layer.channels() / groups;
    auto filters = std::make_shared<GroupFilters>();
    for (int64_t group = 0; group < groups; ++group) {
      std::vector<ChannelSum> sums(columns);
      std::vector<int32_t> weight_sums;
      PackedPanels panels(site.kernels(), columns, segments, [&](int64_t column, std::span<int16_t> weights) {
        sums[column] = reader.read(group * columns + column, weights);
        const int origin = site.kernels().gemm_origin;
        if (origin == 0 && !site.has(layer.x_zero_point)) return;
        const int64_t total = std::accumulate(weights.begin(), weights.end(), int64_t{0});
        sums[column].start = static_cast<uint32_t>(sums[column].start) + origin * total;
        if (site.has(layer.x_zero_point)) weight_sums.push_back(static_cast<int32_t>(total));
      });
      std::optional<StageBlocks> stage = reader.stage(sums);
      if (!stage) return nullptr;
      filters->push_back({std::move(panels), std::move(*stage), std::move(weight_sums)});
    }
    return filters;
  });
}

std::shared_ptr<const WideFilters> pack_depthwise_filters(const Layer& layer, int height, int width) {
  const Site& site = layer.site;
  if (!layer.rescale) return nullptr;
  return site.packed<WideFilters>(
      arithmetic_key("depthwise", layer), [&]() -> std::shared_ptr<const WideFilters> {
        const FilterReader reader(layer);
        const int lanes = site.kernels().lanes;
        const int64_t channels = site.extents(operand::weights)[0];
        const int64_t pairs = kernels::pair_count(height, width);
        std::vector slots(round_up(channels, 2 * int64_t{lanes}), bounded_sum(0, Multiplier::exactly(0.25F)));
        Buffer packed(slots.size() * pairs * 2 * sizeof(int16_t));
        std::vector<int16_t> filter(static_cast<size_t>(height) * width);
        std::vector<std::pair<int, int>> taps;
        for (int i = 0; i < pairs; ++i) {
          const auto [first, second] = kernels::tap_pair(height, width, i);
          taps.emplace_back(first.y * width + first.x, second.y * width + second.x);
        }
        for (int64_t slot = 0; slot < std::ssize(slots); ++slot) {
          const int64_t vector = slot / lanes;
          const int64_t channel = kernels::depthwise_channel(lanes, vector, static_cast<int>(slot % lanes));
          if (channel >= channels) continue;
          slots[slot] = reader.read(channel, filter);
          int16_t* pair =
              packed.as<int16_t>() + 2 * ((vector / 2 * pairs * 2 + vector % 2) * lanes + slot % lanes);
          for (const auto& [first, second] : taps) {
            pair[0] = filter[first];
            pair[1] = second == first ? int16_t{0} : filter[second];
            pair += 4 * int64_t{lanes};
          }
        }
        return with_stage(std::move(packed), reader.stage(slots));
      });
}

std::shared_ptr<const WideFilters> pack_winograd_filters(const Layer& layer) {
  if (!layer.rescale) return nullptr;
  return layer.site.packed<WideFilters>(
      arithmetic_key("winograd", layer), [&]() -> std::shared_ptr<const WideFilters> {
        const FilterReader reader(layer);
        const kernels::Kernels& kernels = layer.site.kernels();
        const int64_t width = kernels.panel_columns;
        const int64_t depth = layer.site.extents(layer.weights).back();
        const int64_t words = ceil_div(depth, 2);
        const int64_t columns = round_up(layer.channels(), width);
        Buffer packed(kernels::winograd_positions * columns * words * 4);
        std::vector<ChannelSum> sums(layer.channels());
        std::vector<int16_t> filter(9 * depth);
        std::vector<int16_t> halfway(12 * depth);
        std::vector<int16_t> panel(kernels::winograd_positions * width * 2 *
                                   words);  // [position][column][channel]
        const int64_t position_step = width * 2 * words;
        for (int64_t first = 0; first < columns; first += width) {
          for (int64_t column = first; column < std::min(first + width, layer.channels()); ++column) {
            sums[column] = reader.read(column, filter);
            if (sums[column].range.max / 2 - sums[column].range.min / 2 > INT32_MAX / 16) return nullptr;
            spread_taps(filter.data(), 3 * depth, halfway.data(), 3 * depth, 3 * depth);
            for (int64_t y = 0; y < 4; ++y) {
              spread_taps(&halfway[3 * y * depth], depth,
                          &panel[4 * y * position_step + (column - first) * 2 * words], position_step, depth);
            }
          }
          for (int64_t position = 0; position < kernels::winograd_positions; ++position) {
            kernels.transpose(&panel[position * position_step], words,
                              packed.as<int32_t>() + (position * columns + first) * words, width, words,
                              width, 4);
          }
        }
        return with_stage(std::move(packed), reader.stage(sums));
      });
}

std::shared_ptr<const Buffer> pack_float_filters(const Site& site, int64_t groups) {
  return site.packed<Buffer>(PackedKey("float").add(groups), [&] {
    const int64_t width = site.kernels().float_panel_columns;
    const int64_t channels = site.extents(operand::weights)[0];
    const int64_t columns = channels / groups;
    const int64_t panel_size = (1 + site.type(operand::weights).element_count() / channels) * width;
    const int64_t panels = ceil_div(columns, width);
    auto packed = std::make_shared<Buffer>(groups * panels * panel_size * sizeof(float));
    float* start = nullptr;
    for_each_float_weight(site, [&](int64_t channel, int64_t k, float value) {
      const int64_t column = k == 0 ? channel % columns : 0;
      if (k == 0)
        start =
            packed->as<float>() + (channel / columns * panels + column / width) * panel_size + column % width;
      start[k * width] = value;
    });
    return std::shared_ptr<const Buffer>(packed);
  });
}

std::shared_ptr<const Buffer> pack_float_depthwise_filters(const Site& site) {
  return site.packed<Buffer>(PackedKey("float depthwise"), [&] {
    const int64_t channels = site.extents(operand::weights)[0];
    auto packed = std::make_shared<Buffer>(site.type(operand::weights).byte_count() +
                                           channels * sizeof(float) + kernels::widest_vector);
    for_each_float_weight(site, [&](int64_t channel, int64_t k, float value) {
      packed->as<float>()[k * channels + channel] = value;
    });
    return std::shared_ptr<const Buffer>(packed);
  });
}

}  // namespace rq::cpu
