#include "backends/cpu/steps/product.h"

#include <bit>

namespace rq::cpu {

static_assert(kernels::gemm_overread <= arena_slack);

std::optional<Product> Product::make(const Layer& layer, int64_t groups, const std::vector<int64_t>& starts,
                                     int64_t length) {
  const Site& site = layer.site;
  const int64_t segment_bytes = length * bytes_of(site.element(0));
  if (starts.back() + segment_bytes > INT32_MAX / 2) return std::nullopt;
  Product product;
  if (site.has(layer.x_zero_point)) {
    if (layer.rescale || site.type(layer.x_zero_point).element_count() != 1) return std::nullopt;
    product.late_zero_point_ = layer.x_zero_point;
  }
  if (layer.has_float_filters()) product.floats_ = pack_float_filters(site, groups);
  if (layer.has_byte_filters())
    product.bytes_ = pack_gemm_filters(layer, groups, {std::ssize(starts), length});
  if (!product.floats_ && !product.bytes_) return std::nullopt;

  for (const int64_t start : starts) {
    for (int64_t at = 0; at < segment_bytes; at += 4)
      product.offsets_.push_back(static_cast<int32_t>(start + at));
  }
  if (product.bytes_ && starts.size() > 1) {
    std::vector<PanelList> lists;
    for (const GemmFilters& filters : *product.bytes_)
      lists.push_back(filters.panels.for_offsets(product.offsets_));
    product.windowed_ = std::make_shared<const std::vector<PanelList>>(std::move(lists));
  }
  constexpr int64_t block_bytes = 192 << 10;
  product.kernels_ = &site.kernels();
  product.clamp_ = layer.clamp;
  product.groups_ = groups;
  product.group_step_ = segment_bytes;
  product.columns_ = layer.channels() / groups;
  product.out_element_bytes_ = bytes_of(site.result().element);
  product.panel_columns_ =
      product.floats_ ? site.kernels().float_panel_columns : site.kernels().panel_columns;
  product.panels_per_group_ = ceil_div(product.columns_, product.panel_columns_);
  const int64_t bytes =
      product.floats_ ? std::ssize(*product.floats_) / groups : product.bytes_->front().panels.bytes();
  // Filters that are all dead pack to nothing.
  const int64_t blocks = std::max<int64_t>(ceil_div(bytes, block_bytes), 1);
  product.block_panels_ = ceil_div(product.panels_per_group_, blocks);
  return product;
}

// Each thread reads all of one operand and its share of the other, so the larger one is divided.
Product::Work Product::divide(const Site& site, int64_t rows) const {
  constexpr int64_t tile_rows = 8;
  const int64_t slots = panel_count() * panel_columns_;
  const double cycles =
      static_cast<double>((rows + 1) * slots) * static_cast<double>(std::ssize(offsets_) + 3) / 8;
  if (rows >= slots || panel_count() < 2 * int64_t{site.threads()})
    return {site.divide(rows, cycles, tile_rows), false};
  // Ranges start on cache lines of the result where there are enough of those.
  const int64_t line = std::max<int64_t>(Buffer::alignment / out_element_bytes_ / panel_columns_, 1);
  return {site.divide(panel_count(), cycles, panel_count() >= 4 * line * site.threads() ? line : 1), true};
}

int64_t Product::shared_bytes() const {
  return late_zero_point_ ? 4 * groups_ * slots_per_group() * kernels::rows_of(late_stage()) : 0;
}

void Product::prepare(const StepCall& call) const {
  if (!late_zero_point_) return;
  const uint32_t zero_point = *call.in(*late_zero_point_);
  const int64_t lanes = kernels_->lanes;
  auto* block = reinterpret_cast<uint32_t*>(call.shared);
  for (const GemmFilters& filters : *bytes_) {
    const int32_t* biases = filters.stage.stage().blocks;
    for (int64_t first = 0; first < slots_per_group();
         first += lanes, block += lanes * kernels::rows_of(late_stage())) {
      const int64_t count = std::min(lanes, columns_ - first);
      for (int64_t i = 0; i < count; ++i)
        block[i] = static_cast<uint32_t>(biases[first + i]) -
                   zero_point * static_cast<uint32_t>(filters.weight_sums[first + i]);
      if (!reals_) continue;
      const float scalar = *call.in<float>(reals_->scalar_operand);
      for (int64_t i = 0; i < lanes; ++i) {
        block[kernels::stage_row::multiplier * lanes + i] =
            std::bit_cast<uint32_t>(i < count ? scalar * reals_->scales[first + i] : 0);
        block[kernels::stage_row::offset * lanes + i] =
            std::bit_cast<uint32_t>(i < count ? reals_->biases[first + i] : 0);
      }
    }
  }
}

void Product::run(const StepCall& call, const kernels::Rows& rows, int64_t first_panel, int64_t last_panel,
                  uint8_t* out) const {
  for_each_line(first_panel, last_panel, panels_per_group_, [&](int64_t group, int64_t first, int64_t last) {
    for (; first < last; first += block_panels_)
      run_block(call, rows, group, first, std::min(last, first + block_panels_), out);
  });
}

void Product::run_block(const StepCall& call, kernels::Rows rows, int64_t group, int64_t first_panel,
                        int64_t last_panel, uint8_t* out) const {
  const int64_t first = first_panel * panel_columns_;
  const int64_t columns = std::min(last_panel * panel_columns_, columns_) - first;
  const auto words = static_cast<int32_t>(offsets_.size());
  rows.first_line += group * group_step_;
  out += (group * columns_ + first) * out_element_bytes_;
  if (floats_) {
    kernels_->float_gemm({rows, offsets_.data(), words,
                          floats_->as<float>() + (group * slots_per_group() + first) * (1 + words), columns,
                          static_cast<float>(clamp_.min), static_cast<float>(clamp_.max),
                          reinterpret_cast<float*>(out), groups_ * columns_});
    return;
  }
  const GemmFilters& filters = (*bytes_)[group];
  kernels::OutputStage stage = filters.stage.stage(first);
  if (late_zero_point_) {
    stage = {late_stage(), reinterpret_cast<const int32_t*>(call.shared) +
                               (group * slots_per_group() + first) * kernels::rows_of(late_stage())};
  }
  const PanelList& list = windowed_ ? (*windowed_)[group] : filters.panels.dense();
  kernels_->gemm({rows, list.panels() + first_panel, columns, stage, out, out_row_bytes()});
}

}  // namespace rq::cpu
