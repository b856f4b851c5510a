// Products of two tensors that both arrive at run time, as in attention. There is no time to look for safe
// weights then, so bytes are widened to 16 bits. Two of those fill a word, as one float does, and so the same
// rearrangement of words packs either kind.
#include <cstring>

#include "backends/cpu/packing/stage_blocks.h"
#include "backends/cpu/steps/steps.h"
#include "ops/nn/matmul.h"
#include "ops/nn/products.h"

namespace rq::cpu {
namespace {

/// Where each matrix of the result finds its factor, in matrices.
std::vector<int64_t> factor_indices(const Extents& factor, const Extents& batch) {
  const Extents strides = broadcast_strides(factor.slice(0, factor.size() - 2), batch);
  std::vector<int64_t> indices;
  for_each_position(
      batch, [&](const Extents& position, int64_t) { indices.push_back(offset_of(position, strides)); });
  return indices;
}

class BatchMatMul {
 public:
  BatchMatMul(const Site& site, std::shared_ptr<const StageBlocks> stage)
      : kernels_(&site.kernels()),
        stage_(std::move(stage)),
        clamp_(site.op<ops::MatMul>().clamp),
        transposed_(site.op<ops::MatMul>().transposed_b),
        a_zero_point_(site.type(0).quantization.zero_point()),
        b_zero_point_(site.type(1).quantization.zero_point()),
        out_bytes_(bytes_of(site.result().element)) {
    const Extents result = site.result().extents();
    const Extents batch = result.slice(0, result.size() - 2);
    rows_ = result[result.size() - 2];
    columns_ = result.back();
    depth_ = site.extents(0).back();
    words_ = stage_ ? ceil_div(depth_, 2) : depth_;
    width_ = stage_ ? kernels_->panel_columns : kernels_->float_panel_columns;
    a_indices_ = factor_indices(site.extents(0), batch);
    b_indices_ = factor_indices(site.extents(1), batch);
    for (int64_t word = 0; word < words_; ++word) offsets_.push_back(static_cast<int32_t>(4 * word));
    division_ = site.divide(batch.product() * rows_,
                            static_cast<double>(result.product()) * static_cast<double>(words_ + 3) / 10, 8);
  }

  int64_t scratch_bytes() const { return packed_bytes() + (stage_ ? panels_bytes() + staging_bytes() : 0); }

  void operator()(const StepCall& call) const {
    call.divide(division_, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for_each_line(begin, end, rows_, [&](int64_t item, int64_t first, int64_t last) {
        const int64_t a = (a_indices_[item] * rows_ + first) * depth_;
        const int64_t b = b_indices_[item] * columns_ * depth_;
        uint8_t* out = call.out() + (item * rows_ + first) * columns_ * out_bytes_;
        if (stage_) return multiply_bytes(call.in(0) + a, call.in(1) + b, last - first, out, scratch);
        multiply_floats(call.in<float>(0) + a, call.in<float>(1) + b, last - first, out, scratch);
      });
    });
  }

 private:
  static constexpr int64_t widened_rows = 32;

  int64_t panel_count() const { return ceil_div(columns_, width_); }
  /// A float panel starts with its biases.
  int64_t panel_words() const { return (words_ + (stage_ ? 0 : 1)) * width_; }
  int64_t packed_bytes() const { return 4 * panel_count() * panel_words(); }
  int64_t panels_bytes() const {
    return round_up(panel_count() * int64_t{sizeof(kernels::Panel)}, Buffer::alignment);
  }
  int64_t staging_bytes() const { return 4 * words_ * std::max(columns_, widened_rows); }

  /// From [columns][words] if `by_column`, and otherwise from [words][columns].
  void pack_words(const void* from, bool by_column, uint8_t* packed) const {
    for (int64_t first = 0; first < columns_; first += width_, packed += 4 * panel_words()) {
      const int64_t count = std::min(width_, columns_ - first);
      uint8_t* words = packed + 4 * (panel_words() - words_ * width_);
      std::memset(packed, 0, count == width_ ? words - packed : 4 * panel_words());
      if (by_column) {
        kernels_->transpose(static_cast<const uint32_t*>(from) + first * words_, words_, words, width_,
                            words_, count, 4);
      } else {
        kernels_->copy_rows(static_cast<const uint32_t*>(from) + first, 4 * columns_, words, 4 * width_,
                            words_, 4 * count);
      }
    }
  }

  void multiply_floats(const float* a, const float* b, int64_t rows, uint8_t* out, uint8_t* packed) const {
    pack_words(b, transposed_, packed);
    kernels_->float_gemm(
        {{.first_line = reinterpret_cast<const uint8_t*>(a), .count = rows, .step = 4 * depth_},
         offsets_.data(),
         static_cast<int32_t>(words_),
         reinterpret_cast<const float*>(packed),
         columns_,
         static_cast<float>(clamp_.min),
         static_cast<float>(clamp_.max),
         reinterpret_cast<float*>(out),
         columns_});
  }

  /// Rows of `depth_` bytes become rows of whole words.
  void widen_rows(const uint8_t* from, int32_t zero_point, int64_t rows, int16_t* to) const {
    if (depth_ % 2 == 0) return kernels_->widen(from, 0, zero_point, to, rows * depth_);
    for (int64_t row = 0; row < rows; ++row, to += 2 * words_) {
      kernels_->widen(from + row * depth_, 0, zero_point, to, depth_);
      to[depth_] = 0;
    }
  }

  void multiply_bytes(const uint8_t* a, const uint8_t* b, int64_t rows, uint8_t* out, uint8_t* packed) const {
    auto* panels = reinterpret_cast<kernels::Panel*>(packed + packed_bytes());
    uint8_t* staging = packed + packed_bytes() + panels_bytes();
    widen_rows(b, b_zero_point_, columns_, reinterpret_cast<int16_t*>(staging));
    pack_words(staging, true, packed);
    for (int64_t i = 0; i < panel_count(); ++i)
      panels[i] = {.weights = reinterpret_cast<int8_t*>(packed) + 4 * i * panel_words()};
    for (int64_t first = 0; first < rows; first += widened_rows) {
      const int64_t count = std::min(widened_rows, rows - first);
      widen_rows(a + first * depth_, a_zero_point_, count, reinterpret_cast<int16_t*>(staging));
      kernels_->gemm({kernels::Word::halves,
                      {.first_line = staging, .count = count, .step = 4 * words_},
                      offsets_.data(),
                      static_cast<int32_t>(words_),
                      panels,
                      columns_,
                      stage_->stage(),
                      out + first * columns_ * out_bytes_,
                      columns_ * out_bytes_});
    }
  }

  const kernels::Kernels* kernels_;
  std::shared_ptr<const StageBlocks> stage_;  ///< Null for floats.
  ops::Clamp clamp_;
  bool transposed_;
  int32_t a_zero_point_;
  int32_t b_zero_point_;
  int64_t out_bytes_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  int64_t words_;
  int64_t width_;
  std::vector<int64_t> a_indices_;
  std::vector<int64_t> b_indices_;
  std::vector<int32_t> offsets_;
  Division division_;
};

std::optional<StageBlocks> batch_stage(const Site& site) {
  const auto& op = site.op<ops::MatMul>();
  if (!op.transposed_b || site.element(0) != Element::u8 || site.element(1) != Element::u8 ||
      site.type(1).quantization.size() > 1)
    return std::nullopt;
  std::vector<ChannelSum> sums;
  for (int64_t column = 0; column < site.result().extents().back(); ++column) {
    sums.push_back(
        bounded_sum(site.extents(0).back() * 255 * 255, op.rescale ? op.rescale.at(column) : Multiplier()));
  }
  if (!op.rescale)
    return op.clamp.is_open() ? StageBlocks::for_sums(sums, site.kernels().lanes) : std::nullopt;
  if (site.result().element != Element::u8) return std::nullopt;
  return StageBlocks::for_bytes(sums, op.rescale.rounding, byte_range(site.result(), op.clamp),
                                site.kernels().lanes);
}

}  // namespace

std::optional<Step> batch_matmul_step(const Site& site) {
  if (site.node().operands.size() > 2 || site.extents(0).size() < 2 || site.extents(1).size() < 2)
    return std::nullopt;
  if (site.extents(0).back() > INT32_MAX / 4) return std::nullopt;
  std::shared_ptr<const StageBlocks> stage;
  if (site.element(0) != Element::f32) {
    std::optional<StageBlocks> blocks = batch_stage(site);
    if (!blocks) return std::nullopt;
    stage = std::make_shared<const StageBlocks>(std::move(*blocks));
  }
  const BatchMatMul run(site, stage);
  return Step{
      .kernel = stage ? "16-bit gemm" : "float gemm", .run = run, .scratch_bytes = run.scratch_bytes()};
}

}  // namespace rq::cpu
