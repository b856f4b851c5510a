#include "backends/cpu/packing/filters.h"

#include "backends/cpu/packing/filter_reader.h"

namespace rq::cpu {
namespace {

/// Calls `place(channel, k, value)` with k = 0 for the bias, and 1 onward for the weights.
template <class Place>
void for_each_float_weight(const Site& site, const Place& place) {
  const Tensor tensor = site.constant(ops::products::weights);
  const std::span<const float> weights = tensor.view().as<float>();
  const int64_t channels = site.extents(ops::products::weights)[0];
  const int64_t depth = std::ssize(weights) / channels;
  const std::vector<float> biases = site.has(ops::products::bias)
                                        ? site.constant(ops::products::bias).view().floats()
                                        : std::vector<float>(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    place(channel, 0, biases[channel]);
    for (int64_t k = 0; k < depth; ++k) place(channel, 1 + k, weights[channel * depth + k]);
  }
}

bool has_constant_filters(const Layer& layer) {
  const Site& site = layer.site;
  return site.is_constant(layer.weights) && site.is_constant_or_omitted(layer.bias) &&
         site.is_constant_or_omitted(layer.weights_zero_point);
}

}  // namespace

bool Layer::has_byte_filters() const {
  const Element result = site.result().element;
  return site.element(ops::products::x) == Element::u8 && has_constant_filters(*this) &&
         bits_of(site.element(weights)) <= 8 &&
         (rescale ? result == Element::u8 : bytes_of(result) == 4 && clamp.is_open());
}

bool Layer::has_float_filters() const {
  return site.element(ops::products::x) == Element::f32 && has_constant_filters(*this);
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

std::shared_ptr<const Buffer> pack_float_filters(const Site& site, int64_t groups) {
  return site.packed<Buffer>(PackedKey("float").add(groups), [&] {
    const int64_t width = site.kernels().float_panel_columns;
    const int64_t channels = site.extents(ops::products::weights)[0];
    const int64_t columns = channels / groups;
    const int64_t panel_size = (1 + site.type(ops::products::weights).element_count() / channels) * width;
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
    const int64_t channels = site.extents(ops::products::weights)[0];
    auto packed = std::make_shared<Buffer>(site.type(ops::products::weights).byte_count() +
                                           channels * sizeof(float) + kernels::widest_vector);
    for_each_float_weight(site, [&](int64_t channel, int64_t k, float value) {
      packed->as<float>()[k * channels + channel] = value;
    });
    return std::shared_ptr<const Buffer>(packed);
  });
}

}  // namespace rq::cpu
