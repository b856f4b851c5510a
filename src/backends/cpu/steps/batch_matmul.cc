// Products of two tensors that both arrive at run time. There is no time to look for safe weights then, so
// bytes are widened to 16 bits.
#include "backends/cpu/packing/stage_blocks.h"
#include "backends/cpu/packing/words.h"
#include "backends/cpu/steps/steps.h"
#include "ops/nn/matmul.h"
#include "ops/nn/products.h"

namespace rq::cpu {
namespace {

class BatchMatMul {
 public:
  /// The stage is null for floats.
  BatchMatMul(const Site& site, std::shared_ptr<const StageBlocks> stage)
      : kernels_(&site.kernels()),
        stage_(std::move(stage)),
        op_(site.op<ops::MatMul>()),
        a_zero_point_(site.type(0).quantization.zero_point()),
        b_zero_point_(site.type(1).quantization.zero_point()),
        depth_(site.extents(0).back()),
        panels_((stage_ ? WordPanels::of_halves : WordPanels::of_floats)(*kernels_, depth_,
                                                                         site.result().extents().back())),
        out_row_bytes_(panels_.columns() * bytes_of(site.result().element)) {
    const Extents result = site.result().extents();
    const Extents batch = result.slice(0, result.size() - 2);
    rows_ = result[result.size() - 2];
    a_offsets_ = matrix_offsets(site.extents(0), batch);
    b_offsets_ = matrix_offsets(site.extents(1), batch);
    division_ =
        site.divide(batch.product() * rows_,
                    static_cast<double>(result.product()) * static_cast<double>(panels_.words() + 3) / 10,
                    std::max<int64_t>(8, round_up(rows_ / site.threads(), 8)));
  }

  int64_t scratch_bytes() const {
    return panels_.bytes() + (stage_ ? 4 * panels_.words() * std::max(panels_.columns(), widened_rows) : 0);
  }

  void operator()(const StepCall& call) const {
    call.divide(division_, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for_each_line(begin, end, rows_, [&](int64_t item, int64_t first, int64_t last) {
        const int64_t a = a_offsets_[item] + first * depth_;
        uint8_t* out = call.out() + (item * rows_ + first) * out_row_bytes_;
        if (stage_)
          return multiply_bytes(call.in(0) + a, call.in(1) + b_offsets_[item], last - first, out, scratch);
        panels_.pack(call.in<float>(1) + b_offsets_[item], op_.transposed_b, scratch);
        panels_.multiply_floats(call.in<float>(0) + a, last - first, scratch, reinterpret_cast<float*>(out),
                                static_cast<float>(op_.clamp.min), static_cast<float>(op_.clamp.max));
      });
    });
  }

 private:
  static constexpr int64_t widened_rows = 32;

  /// Rows of `depth_` bytes become rows of whole words.
  void widen_rows(const uint8_t* from, int32_t zero_point, int64_t rows, uint8_t* staging) const {
    auto* to = reinterpret_cast<int16_t*>(staging);
    if (depth_ % 2 == 0) return kernels_->widen(from, 0, zero_point, to, rows * depth_);
    for (int64_t row = 0; row < rows; ++row, to += depth_ + 1) {
      kernels_->widen(from + row * depth_, 0, zero_point, to, depth_);
      to[depth_] = 0;
    }
  }

  void multiply_bytes(const uint8_t* a, const uint8_t* b, int64_t rows, uint8_t* out, uint8_t* packed) const {
    uint8_t* staging = packed + panels_.bytes();
    widen_rows(b, b_zero_point_, panels_.columns(), staging);
    panels_.pack(staging, true, packed);
    for (int64_t first = 0; first < rows; first += widened_rows) {
      const int64_t count = std::min(widened_rows, rows - first);
      widen_rows(a + first * depth_, a_zero_point_, count, staging);
      kernels_->wide_gemm({{.first_line = staging, .count = count, .step = 4 * panels_.words()},
                           panels_.words(),
                           reinterpret_cast<const int16_t*>(packed),
                           panels_.columns(),
                           stage_->stage(),
                           out + first * out_row_bytes_,
                           out_row_bytes_});
    }
  }

  const kernels::Kernels* kernels_;
  std::shared_ptr<const StageBlocks> stage_;
  ops::MatMul op_;
  int32_t a_zero_point_;
  int32_t b_zero_point_;
  int64_t depth_;
  WordPanels panels_;
  int64_t out_row_bytes_;
  int64_t rows_;
  std::vector<int64_t> a_offsets_;
  std::vector<int64_t> b_offsets_;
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
    return op.clamp.is_open() && site.result().element == Element::i32
               ? StageBlocks::for_sums(sums, site.kernels().lanes)
               : std::nullopt;
  if (site.result().element != Element::u8) return std::nullopt;
  return StageBlocks::for_bytes(sums, op.rescale.rounding, byte_range(site.result(), op.clamp),
                                site.kernels().lanes);
}

}  // namespace

std::optional<Step> batch_matmul_step(const Site& site) {
  if (site.node().operands.size() > 2 || site.extents(0).size() < 2 || site.extents(1).size() < 2)
    return std::nullopt;
  if (site.extents(0).back() > longest_table || !has_short_tables(site.result())) return std::nullopt;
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
