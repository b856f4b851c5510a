// Float activations times quantized weights. kernels/weight_only.h has the layout.
#include <cstring>

#include "backends/cpu/steps/steps.h"
#include "ops/composite.h"
#include "ops/nn/matmul.h"
#include "passes/composites/patterns.h"

namespace rq::cpu {
namespace {

class CodedProduct {
 public:
  using enum composites::WeightOnlyMatMul::Operand;

  explicit CodedProduct(const Site& site)
      : kernels_(&site.kernels()),
        width_(kernels::coded_panel_vectors * int64_t{kernels_->lanes}),
        depth_(site.extents(a).back()),
        columns_(site.result().extents().back()),
        rows_(site.type(a).element_count() / depth_) {
    const Quantization& pairs = site.type(b).quantization;
    block_ = pairs.is_blocked() ? std::min(pairs.block(), depth_) : depth_;
    nibbles_ = bits_of(site.element(b)) == 4 && depth_ % 2 == 0 && block_ % 2 == 0;
    // A block's scales and zero points take five bytes for each column.
    panel_bytes_ = width_ * (4 + 5 * ceil_div(depth_, block_) + depth_ / (nibbles_ ? 2 : 1));
    constexpr int64_t cached_bytes = 128 << 10;
    decoded_panels_ = std::max<int64_t>(cached_bytes / decoded_bytes(), 1);
    for (int64_t k = 0; decodes() && k < depth_; ++k) offsets_.push_back(static_cast<int32_t>(4 * k));
    const auto weights = static_cast<double>(depth_ * columns_);
    division_ = site.divide(ceil_div(columns_, width_), weights * static_cast<double>(rows_ + 2) / 12);

    const Graph& body = *site.op<ops::Composite>().body;
    const bool depth_last = body.producer(body.outputs()[0].value)->op.as<ops::MatMul>()->transposed_b;
    // The scales count by address, as they may be megabytes. The packed form keeps them alive.
    PackedKey key("weight only");
    key.add(depth_last, pairs.scales().data(), pairs.block());
    packed_ = site.packed<Packed>(std::move(key), [&] { return pack(site, depth_last); });
  }

  int64_t scratch_bytes() const { return decodes() ? decoded_panels_ * decoded_bytes() : 0; }

  void operator()(const StepCall& call) const {
    call.divide(division_, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      if (!decodes()) {
        for (int64_t index = begin; index < end; ++index) multiply_in_place(call, index);
        return;
      }
      for (; begin < end; begin += decoded_panels_)
        decode_and_multiply(call, begin, std::min(begin + decoded_panels_, end), scratch);
    });
  }

 private:
  struct Packed {
    Buffer panels;
    Quantization source;
  };

  /// For one row, storing the floats would cost more than using them.
  bool decodes() const { return rows_ > 1; }
  int64_t decoded_bytes() const { return 4 * (1 + depth_) * width_; }
  kernels::CodedPanel panel(int64_t index) const {
    return {packed_->panels.as<uint8_t>() + index * panel_bytes_, depth_, block_, nibbles_};
  }

  void multiply_in_place(const StepCall& call, int64_t index) const {
    kernels_->multiply_coded_panel(panel(index), call.in<float>(a), call.out<float>() + index * width_,
                                   columns_ - index * width_);
  }

  void decode_and_multiply(const StepCall& call, int64_t begin, int64_t end, uint8_t* scratch) const {
    for (int64_t index = begin; index < end; ++index)
      kernels_->decode_panel(panel(index),
                             reinterpret_cast<float*>(scratch + (index - begin) * decoded_bytes()));
    kernels_->float_gemm({.rows = {.first_line = call.in(a), .count = rows_, .step = 4 * depth_},
                          .offsets = offsets_.data(),
                          .words = static_cast<int32_t>(depth_),
                          .weights = reinterpret_cast<const float*>(scratch),
                          .columns = std::min(end * width_, columns_) - begin * width_,
                          .min = -std::numeric_limits<float>::infinity(),
                          .max = std::numeric_limits<float>::infinity(),
                          .out = call.out<float>() + begin * width_,
                          .out_step = columns_});
  }

  std::shared_ptr<const Packed> pack(const Site& site, bool depth_last) const {
    const Tensor weights = site.constant(b);
    const std::vector<float> biases = site.floats(bias, columns_, -0.0F);
    auto packed = std::make_shared<Packed>(Buffer(ceil_div(columns_, width_) * panel_bytes_),
                                           site.type(b).quantization);
    for (int64_t column = 0; column < columns_; ++column) {
      uint8_t* data = packed->panels.as<uint8_t>() + column / width_ * panel_bytes_;
      std::memcpy(data + 4 * (column % width_), &biases[column], 4);
      pack_column(weights, depth_last, column, data + 4 * width_);
    }
    return packed;
  }

  /// Codes are unsigned, so signed weights and their zero points are both raised.
  void pack_column(const Tensor& weights, bool depth_last, int64_t column, uint8_t* data) const {
    const Quantization& pairs = weights.type().quantization;
    const auto raised = static_cast<int32_t>(-range_of(weights.type().element).min);
    const int64_t width = width_;
    const int64_t step = depth_last ? 1 : columns_;
    const int64_t byte = column % kernels_->lanes * 4 + column % width / kernels_->lanes;
    const auto* in =
        reinterpret_cast<const uint8_t*>(weights.bytes().data()) + (depth_last ? column * depth_ : column);
    const auto code = [=](int64_t k) { return static_cast<uint8_t>(in[k * step] + raised); };
    const int64_t blocks = ceil_div(depth_, block_);
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t pair = depth_last ? column * blocks + block : block * columns_ + column;
      const float scale = pairs.scale(pair);
      std::memcpy(data + 4 * (column % width), &scale, 4);
      data[4 * width + byte] = static_cast<uint8_t>(pairs.zero_point(pair) + raised);
      data += 5 * width;
      const int64_t end = std::min((block + 1) * block_, depth_);
      if (nibbles_) {
        for (int64_t k = block * block_; k < end; k += 2, data += width)
          data[byte] = code(k) | code(k + 1) << 4;
      } else {
        for (int64_t k = block * block_; k < end; ++k, data += width) data[byte] = code(k);
      }
    }
  }

  const kernels::Kernels* kernels_;
  int64_t width_;  ///< The columns of a panel, and the bytes of a vector.
  int64_t depth_;
  int64_t columns_;
  int64_t rows_;
  int64_t block_;
  bool nibbles_;
  int64_t panel_bytes_;
  int64_t decoded_panels_;
  std::vector<int32_t> offsets_;
  Division division_;
  std::shared_ptr<const Packed> packed_;
};

}  // namespace

std::optional<Step> weight_only_step(const Site& site) {
  if (site.extents(0).back() > longest_table) return std::nullopt;
  const CodedProduct run(site);
  return Step{
      .kernel = "weight-only gemm", .run = run, .scratch_bytes = run.scratch_bytes(), .packed_from = 1};
}

}  // namespace rq::cpu
