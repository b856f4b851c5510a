// Float activations times quantized weights.
#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/packing/weight_only_panels.h"
#include "ops/composite.h"

namespace rq::cpu {
namespace {

class WeightOnlyKernel {
 public:
  using enum ops::WeightOnlyMatMul::Operand;

  explicit WeightOnlyKernel(const KernelContext& context)
      : kernels_(&context.kernels()),
        panels_(context.kernels(), context.type(b), context.op<ops::WeightOnlyMatMul>().transposed_b),
        width_(panels_.width()),
        depth_(context.extents(a).back()),
        columns_(context.result().extents().back()),
        rows_(context.type(a).element_count() / depth_) {
    constexpr int64_t cached_bytes = 128 << 10;
    decoded_panels_ = std::max<int64_t>(cached_bytes / decoded_bytes(), 1);
    for (int64_t k = 0; decodes() && k < depth_; ++k) offsets_.push_back(static_cast<int32_t>(4 * k));
    const auto weights = static_cast<double>(depth_ * columns_);
    split_ = context.split(ceil_div(columns_, width_), weights * static_cast<double>(rows_ + 2) / 12);

    packed_ = context.packed<Buffer>({"weight only"}, [&] {
      return std::make_shared<const Buffer>(
          panels_.pack(context.stored_constant(b), context.floats(bias, columns_, -0.0F)));
    });
  }

  WorkSplit split() const { return split_; }
  int64_t scratch_bytes() const { return decodes() ? decoded_panels_ * decoded_bytes() : 0; }

  void operator()(const KernelCall& call, int64_t begin, int64_t end, uint8_t* scratch) const {
    if (!decodes()) {
      for (int64_t index = begin; index < end; ++index) multiply_in_place(call, index);
      return;
    }
    for (; begin < end; begin += decoded_panels_)
      decode_and_multiply(call, begin, std::min(begin + decoded_panels_, end), scratch);
  }

 private:
  /// Whether to dequantize into scratch. With few rows, dequantizing in registers for every eight is cheaper.
  bool decodes() const { return rows_ > 24; }
  int64_t decoded_bytes() const { return 4 * (1 + depth_) * width_; }
  kernels::WeightOnlyPanel panel(int64_t index) const { return panels_.panel(*packed_, index); }

  void multiply_in_place(const KernelCall& call, int64_t index) const {
    kernels_->weight_only_gemm({panel(index), call.in<float>(a), rows_, columns_ - index * width_,
                                call.out<float>() + index * width_, columns_});
  }

  void decode_and_multiply(const KernelCall& call, int64_t begin, int64_t end, uint8_t* scratch) const {
    for (int64_t index = begin; index < end; ++index)
      kernels_->dequantize_panel(panel(index),
                                 reinterpret_cast<float*>(scratch + (index - begin) * decoded_bytes()));
    kernels_->float_gemm({.rows = kernels::dense_rows(call.in(a), rows_, 4 * depth_),
                          .offsets = offsets_.data(),
                          .k_groups = static_cast<int32_t>(depth_),
                          .weights = reinterpret_cast<const float*>(scratch),
                          .columns = std::min(end * width_, columns_) - begin * width_,
                          .min = -std::numeric_limits<float>::infinity(),
                          .max = std::numeric_limits<float>::infinity(),
                          .out = call.out<float>() + begin * width_,
                          .out_stride = columns_});
  }

  const kernels::Kernels* kernels_;
  WeightOnlyPanels panels_;
  int64_t width_;
  int64_t depth_;
  int64_t columns_;
  int64_t rows_;
  int64_t decoded_panels_;
  std::vector<int32_t> offsets_;
  WorkSplit split_;
  std::shared_ptr<const Buffer> packed_;
};

std::optional<OpKernel> weight_only_kernel(const KernelContext& context) {
  if (context.extents(0).back() > longest_table) return std::nullopt;
  const WeightOnlyKernel run(context);
  return parallel_kernel("weight-only gemm", run.split(), run, run.scratch_bytes(), /*packed_from=*/1);
}

}  // namespace

void register_weight_only(KernelTable& table) { table.add<ops::WeightOnlyMatMul>(weight_only_kernel); }

}  // namespace rq::cpu
