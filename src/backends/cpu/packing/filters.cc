#include "backends/cpu/packing/filters.h"

#include <cstring>

#include "ops/nn/conv.h"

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
        weights_(site_.constant(layer.weights)),
        depth_(weights_.type().element_count() / layer.channels()) {
    if (site_.has(layer.bias)) biases_ = site_.constant(layer.bias).view().integers();
    read_zero_points();
    if (layer.joined_groups > 1) join_groups();
    if (!layer.channels_last) return;
    const Extents extents = weights_.type().extents();
    weights_ = Tensor::make({weights_.type().element, {extents[1], extents[0]}}, [&](const View& transposed) {
      site_.kernels().transpose(weights_.bytes().data(), extents[1], transposed.data(), extents[0],
                                extents[1], extents[0], 1);
    });
  }

  StoredColumns columns(int64_t first, int64_t count) const {
    return {reinterpret_cast<const uint8_t*>(weights_.bytes().data()) + first * depth_, flip(),
            std::span(zero_points_).subspan(first, count)};
  }

  /// Sets what the channel's sum can be, and returns whether its weights matter.
  bool describe(int64_t channel, WeightTotals totals, ChannelSum& sum) const {
    const int64_t bias = biases_.empty() ? 0 : biases_[channel];
    sum = sum_of_products(totals, x_zero_point_.value_or(0), bias,
                          rescale_ ? rescale_.at(channel) : Multiplier());
    if (!x_zero_point_ && std::abs(bias) <= INT32_MAX) {
      const int64_t spread = sum.range.max - sum.range.min;
      sum.range = {bias - spread, bias + spread};
    }
    return !rescale_ || !simplify_if_constant(sum, rescale_.rounding, range_);
  }

  /// Writes the weights, less their zero point, and returns their totals.
  WeightTotals read(int64_t channel, std::span<int16_t> weights, ChannelSum& sum) const {
    const StoredColumns stored = columns(channel, 1);
    site_.kernels().widen(stored.bytes, stored.flip, stored.zero_points[0], weights.data(), depth_);
    WeightTotals totals;
    for (const int16_t weight : weights) {
      totals.all += weight;
      totals.positive += std::max<int16_t>(weight, 0);
    }
    if (describe(channel, totals, sum)) return totals;
    std::fill(weights.begin(), weights.end(), 0);
    return {};
  }

  /// Whether the zero points keep any weight's magnitude to this.
  bool stays_within(int most) const {
    return std::all_of(zero_points_.begin(), zero_points_.end(),
                       [&](int zero_point) { return std::max(zero_point, 255 - zero_point) <= most; });
  }

  std::optional<StageBlocks> stage(std::span<const ChannelSum> slots) const {
    const int lanes = site_.kernels().lanes;
    return rescale_ ? StageBlocks::for_bytes(slots, rescale_.rounding, range_, lanes)
                    : StageBlocks::for_sums(slots, lanes);
  }

 private:
  uint8_t flip() const { return is_signed(weights_.type().element) ? 128 : 0; }

  /// Each tap gets a place for every input of the joined groups. Those of the other groups hold the zero
  /// point.
  void join_groups() {
    const int64_t joined = layer_.joined_groups;
    const int64_t inputs = weights_.type().extents().back();
    const int64_t taps = depth_ / inputs;
    const int64_t columns = layer_.channels() / site_.op<ops::Conv>().groups;
    depth_ *= joined;
    weights_ = Tensor::make({weights_.type().element, {layer_.channels(), depth_}}, [&](const View& spread) {
      for (int64_t channel = 0; channel < layer_.channels(); ++channel) {
        std::byte* filter = spread.data() + channel * depth_;
        std::memset(filter, zero_points_[channel] ^ flip(), depth_);
        site_.kernels().copy_rows(weights_.bytes().data() + channel * taps * inputs, inputs,
                                  filter + channel / columns % joined * inputs, joined * inputs, taps,
                                  inputs);
      }
    });
  }

  void read_zero_points() {
    std::vector<int64_t> given;
    if (site_.has(layer_.weights_zero_point))
      given = site_.constant(layer_.weights_zero_point).view().integers();
    const Quantization& quantization = weights_.type().quantization;
    zero_points_.resize(layer_.channels(), flip());
    for (int64_t channel = 0; int16_t& zero_point : zero_points_) {
      const int64_t own =
          given.empty() ? quantization.zero_point(channel) : given[given.size() == 1 ? 0 : channel];
      zero_point = static_cast<int16_t>(zero_point + own);
      ++channel;
    }
    if (!site_.has(layer_.x_zero_point)) x_zero_point_ = site_.type(operand::x).quantization.zero_point();
  }

  const Layer& layer_;
  const Site& site_;
  const ops::Rescale& rescale_;
  kernels::ByteRange range_;
  Tensor weights_;
  int64_t depth_;
  std::vector<int64_t> biases_;
  std::vector<int16_t> zero_points_;  ///< Of the bytes after `flip`.
  std::optional<int32_t> x_zero_point_;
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

/// One axis of Winograd's scaled transform of three taps, for all the channels of each. The steps are between
/// taps.
void spread_taps(int tile, const int16_t* taps, int64_t tap_step, int16_t* out, int64_t out_step,
                 int64_t channels) {
  using Eight [[gnu::vector_size(16)]] = int16_t;
  for (int64_t c = 0; c < channels; c += 8) {
    std::array<Eight, 3> g{};
    for (int i = 0; i < 3; ++i) std::memcpy(&g[i], taps + i * tap_step + c, sizeof(Eight));
    const auto put = [&](int i, Eight spread) {
      std::memcpy(out + i * out_step + c, &spread, sizeof spread);
    };
    const Eight ends = g[0] + g[2];
    if (tile == 2) {
      put(0, 2 * g[0]);
      put(1, ends + g[1]);
      put(2, ends - g[1]);
      put(3, 2 * g[2]);
    } else {
      put(0, 6 * g[0]);
      put(1, -4 * (ends + g[1]));
      put(2, -4 * (ends - g[1]));
      put(3, g[0] + 2 * g[1] + 4 * g[2]);
      put(4, g[0] - 2 * g[1] + 4 * g[2]);
      put(5, 6 * g[2]);
    }
  }
}

/// In a list of the taps that fill a depthwise lane's words, a weight of 0.
constexpr int no_tap = -1;

std::vector<int> paired_taps(int height, int width) {
  std::vector<int> taps;
  for (int i = 0; i < kernels::pair_count(height, width); ++i) {
    const auto [first, second] = kernels::tap_pair(height, width, i);
    taps.push_back(first.y * width + first.x);
    taps.push_back(second.y == first.y && second.x == first.x ? no_tap : second.y * width + second.x);
  }
  return taps;
}

std::vector<int> stacked_taps(int size) {
  std::vector<int> taps;
  for (int stack = 0; stack < kernels::stack_count(size); ++stack) {
    for (int x = 0; x < size; ++x) {
      for (int i = 0; i < 8; ++i) {
        const int y = 4 * stack + i % 4 - i / 4;  // the lower window starts a row later
        taps.push_back(y >= 0 && y < size ? y * size + x : no_tap);
      }
    }
  }
  return taps;
}

/// From [slot][tap] to [pair of vectors][word][vector][lane].
template <class Weight>
Buffer lay_out_words(std::span<const int16_t> filters, int64_t tap_count, std::span<const int> taps,
                     int lanes) {
  constexpr size_t per_word = 4 / sizeof(Weight);
  Buffer packed(filters.size() / tap_count * taps.size() * sizeof(Weight));
  auto* out = packed.as<Weight>();
  const int64_t pair_size = 2 * lanes * tap_count;
  for (int64_t first = 0; first < std::ssize(filters); first += pair_size) {
    for (size_t word = 0; word < taps.size(); word += per_word) {
      for (int64_t filter = first; filter < first + pair_size; filter += tap_count) {
        for (const int tap : taps.subspan(word, per_word))
          *out++ = static_cast<Weight>(tap == no_tap ? 0 : filters[filter + tap]);
      }
    }
  }
  return packed;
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
  if (segments.words() > PackedPanels::most_words) return nullptr;
  PackedKey key = arithmetic_key("gemm", layer);
  key.add(groups, layer.joined_groups, segments.count);
  return site.packed<GroupFilters>(std::move(key), [&]() -> std::shared_ptr<const GroupFilters> {
    const FilterReader reader(layer);
    const int64_t columns = layer.channels() / groups;
    auto filters = std::make_shared<GroupFilters>();
    for (int64_t group = 0; group < groups; ++group) {
      std::vector<ChannelSum> sums(columns);
      std::vector<int32_t> weight_sums;
      const bool zero_point_is_late = site.has(layer.x_zero_point);
      const auto keeps = [&](int64_t column, WeightTotals totals) {
        const bool matters = reader.describe(group * columns + column, totals, sums[column]);
        const int64_t total = matters ? totals.all : 0;
        sums[column].start = static_cast<uint32_t>(sums[column].start) + site.kernels().gemm_origin * total;
        if (zero_point_is_late) weight_sums.push_back(static_cast<int32_t>(total));
        return matters;
      };
      PackedPanels panels(site.kernels(), site.panel_memory(), reader.columns(group * columns, columns),
                          segments, keeps);
      std::optional<StageBlocks> stage = reader.stage(sums);
      if (!stage) return nullptr;
      filters->push_back({std::move(panels), std::move(*stage), std::move(weight_sums)});
    }
    return filters;
  });
}

std::shared_ptr<const DepthwiseFilters> pack_depthwise_filters(const Layer& layer, int height, int width,
                                                               int64_t joined, bool may_stack) {
  const Site& site = layer.site;
  if (!layer.rescale) return nullptr;
  PackedKey key = arithmetic_key("depthwise", layer);
  key.add(joined, may_stack);
  return site.packed<DepthwiseFilters>(std::move(key), [&]() -> std::shared_ptr<const DepthwiseFilters> {
    const FilterReader reader(layer);
    const int lanes = site.kernels().lanes;
    const int64_t channels = site.extents(operand::weights)[0];
    const int64_t taps = int64_t{height} * width;
    std::vector slots(round_up(joined * channels, 2 * int64_t{lanes}),
                      bounded_sum(0, Multiplier::exactly(0.25F)));
    std::vector<int16_t> filters(slots.size() * taps);
    for (int64_t slot = 0; slot < std::ssize(slots); ++slot) {
      const int64_t channel = kernels::depthwise_channel(lanes, slot / lanes, static_cast<int>(slot % lanes));
      if (channel < joined * channels)
        reader.read(channel % channels, std::span(filters).subspan(slot * taps, taps), slots[slot]);
    }
    std::optional<StageBlocks> stage = reader.stage(slots);
    if (!stage) return nullptr;
    const bool stacked = may_stack && std::all_of(filters.begin(), filters.end(), [](int16_t weight) {
                           return weight >= INT8_MIN && weight <= INT8_MAX;
                         });
    return std::make_shared<const DepthwiseFilters>(
        DepthwiseFilters{stacked ? lay_out_words<int8_t>(filters, taps, stacked_taps(height), lanes)
                                 : lay_out_words<int16_t>(filters, taps, paired_taps(height, width), lanes),
                         stacked, std::move(*stage)});
  });
}

int64_t winograd_block_columns(const kernels::Kernels& kernels, int64_t columns) {
  return round_up(std::min<int64_t>(columns, 32), kernels.panel_columns);
}

std::shared_ptr<const WideFilters> pack_winograd_filters(const Layer& layer, int tile) {
  if (!layer.rescale) return nullptr;
  PackedKey key = arithmetic_key("winograd", layer);
  key.add(tile);
  return layer.site.packed<WideFilters>(std::move(key), [&]() -> std::shared_ptr<const WideFilters> {
    const FilterReader reader(layer);
    const kernels::Kernels& kernels = layer.site.kernels();
    const int64_t width = kernels.panel_columns;
    const int64_t depth = layer.site.extents(layer.weights).back();
    const int64_t padded = round_up(depth, 8);
    const int64_t words = ceil_div(depth, 2);
    const int64_t block = winograd_block_columns(kernels, layer.channels());
    const int64_t side = tile + 2;
    // The larger transform multiplies a weight by up to 144.
    if (tile == 4 && !reader.stays_within(INT16_MAX / 144)) return nullptr;
    Buffer packed(side * side * round_up(layer.channels(), block) * words * 4);
    std::vector<ChannelSum> sums(layer.channels());
    std::vector<int16_t> filter(9 * depth);
    std::vector<int16_t> taps(9 * padded);
    std::vector<int16_t> halfway(3 * side * padded);
    std::vector<int16_t> panel(side * side * width * padded);  // [position][column][channel]
    for (int64_t first = 0; first < layer.channels(); first += width) {
      for (int64_t column = first; column < std::min(first + width, layer.channels()); ++column) {
        const WeightTotals totals = reader.read(column, filter, sums[column]);
        if (255 * std::max(totals.positive, totals.positive - totals.all) > INT32_MAX >>
            kernels::winograd_lost_bits(tile))
          return nullptr;
        for (int64_t tap = 0; tap < 9; ++tap) std::copy_n(&filter[tap * depth], depth, &taps[tap * padded]);
        spread_taps(tile, taps.data(), 3 * padded, halfway.data(), 3 * padded, 3 * padded);
        for (int64_t y = 0; y < side; ++y) {
          spread_taps(tile, &halfway[3 * y * padded], padded,
                      &panel[(side * y * width + column - first) * padded], width * padded, padded);
        }
      }
      for (int64_t position = 0; position < side * side; ++position) {
        kernels.transpose(
            &panel[position * width * padded], padded / 2,
            packed.as<int32_t>() + ((first / block * side * side + position) * block + first % block) * words,
            width, words, width, 4);
      }
    }
    std::optional<StageBlocks> stage = reader.stage(sums);
    if (!stage) return nullptr;
    return std::make_shared<const WideFilters>(WideFilters{std::move(packed), std::move(*stage)});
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
