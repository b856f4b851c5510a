// Float RNN, GRU and LSTM layers. They use the operator's own time loop, with tuned GEMMs and activations.
#include "ops/nn/recurrence.h"

#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/packing/dynamic_panels.h"
#include "backends/cpu/packing/panels.h"
#include "ops/quant/dynamic_quantize.h"

namespace rq::cpu {
namespace {

using ops::Recurrence;

/// Multiplies each time step's hidden state by float weights.
class FloatRecurrent {
 public:
  static constexpr std::string_view kernel = "float recurrence";

  static std::shared_ptr<const FloatRecurrent> pack(const KernelContext& context) {
    return std::make_shared<const FloatRecurrent>(context.kernels(),
                                                  context.constant(Recurrence::weights).view());
  }

  FloatRecurrent(const kernels::Kernels& kernels, const ConstView& weights)
      : panels_(DynamicPanels::of_floats(kernels, weights.extents()[1], weights.extents()[0])),
        packed_(static_cast<size_t>(panels_.bytes() + arena_slack)) {
    panels_.pack(weights.data(), true, packed_.as<uint8_t>());
  }

  static int64_t scratch_bytes(int64_t /*batch*/) { return 0; }
  void multiply(const float* hidden, int64_t batch, float* sums, uint8_t* /*scratch*/) const {
    panels_.multiply_floats(hidden, batch, packed_.as<uint8_t>(), sums);
  }

 private:
  DynamicPanels panels_;
  Buffer packed_;
};

/// Quantizes each time step's hidden state dynamically, and multiplies it by 8-bit weights.
class ByteRecurrent {
 public:
  static constexpr std::string_view kernel = "dynamic recurrence";

  /// Returns null if an accumulator could overflow int32.
  static std::shared_ptr<const ByteRecurrent> pack(const KernelContext& context) {
    const bool fits = ops::fits_32_bits(ops::accumulator_range(context.extents(Recurrence::weights)[1],
                                                               ops::centered_bytes, ops::centered_bytes));
    return fits ? std::make_shared<const ByteRecurrent>(context, context.constant(Recurrence::weights).view())
                : nullptr;
  }

  ByteRecurrent(const KernelContext& context, const ConstView& weights)
      : kernels_(&context.kernels()),
        width_(weights.extents()[0]),
        units_(weights.extents()[1]),
        totals_(width_),
        panels_(pack_panels(context, weights)) {
    std::vector<Accumulator> sums;
    for (int64_t column = 0; column < width_; ++column) {
      sums.push_back({.start = int64_t{kernels_->gemm_input_offset} * totals_[column]});
      scales_.push_back(weights.quantization().scale(column));
    }
    epilogue_ = PackedEpilogue::for_accumulators(sums, kernels_->lanes);
  }

  /// The scratch holds the accumulators, then the quantized hidden state.
  int64_t scratch_bytes(int64_t batch) const { return batch * (4 * width_ + units_); }

  void multiply(const float* hidden, int64_t batch, float* sums, uint8_t* scratch) const {
    uint8_t* bytes = scratch + 4 * batch * width_;
    std::array<float, 2> range{};
    kernels_->float_range(hidden, batch * units_, range.data());
    const auto [scale, zero_point] = ops::DynamicQuantize::parameters_for(range[0], range[1]);
    kernels_->quantize(hidden, {.scale = scale, .range = {zero_point}}, bytes, batch * units_);
    kernels_->gemm({kernels::dense_rows(bytes, batch, units_), panels_.dense().panels(), width_,
                    epilogue_->view(), scratch, 4 * width_});
    const auto* exact = reinterpret_cast<const int32_t*>(scratch);
    for (int64_t item = 0; item < batch; ++item, exact += width_, sums += width_) {
      for (int64_t column = 0; column < width_; ++column)
        sums[column] =
            static_cast<float>(exact[column] - zero_point * totals_[column]) * (scale * scales_[column]);
    }
  }

 private:
  PackedPanels pack_panels(const KernelContext& context, const ConstView& weights) {
    const uint8_t flip = is_signed(weights.dtype()) ? 128 : 0;
    std::vector<int16_t> zero_points(width_);
    for (int64_t column = 0; column < width_; ++column)
      zero_points[column] = static_cast<int16_t>(weights.quantization().zero_point(column) + flip);
    return {*kernels_,
            context.panel_memory(),
            {weights.as<uint8_t>().data(), flip, zero_points},
            {1, units_},
            [&](int64_t column, WeightTotals totals) {
              totals_[column] = static_cast<int32_t>(totals.all);
              return true;
            }};
  }

  const kernels::Kernels* kernels_;
  int64_t width_;
  int64_t units_;
  std::vector<int32_t> totals_;  ///< The sum of each column's weights.
  PackedPanels panels_;
  std::vector<float> scales_;
  std::optional<PackedEpilogue> epilogue_;
};

template <class Matrix>
class RecurrenceRun {
 public:
  static std::optional<OpKernel> make_op_kernel(const KernelContext& context) {
    const auto matrix = context.packed<Matrix>({Matrix::kernel}, [&] { return Matrix::pack(context); });
    if (!matrix) return std::nullopt;
    const RecurrenceRun run(context, matrix);
    return OpKernel{.name = std::string(Matrix::kernel),
                    .run = run,
                    .shared_bytes = 4 * run.sweep_floats_ + matrix->scratch_bytes(run.batch_)};
  }

  RecurrenceRun(const KernelContext& context, std::shared_ptr<const Matrix> matrix)
      : kernels_(&context.kernels()),
        op_(context.op<Recurrence>()),
        place_(context.place()),
        matrix_(std::move(matrix)),
        batch_(context.extents(Recurrence::projected)[1]),
        sweep_floats_(Recurrence::scratch_floats(context.extents(Recurrence::projected))) {
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (context.has(i)) operands_[i] = context.type(i);
    }
    for (size_t i = 0; i < op_.result_count(); ++i) results_[i] = context.result(i);
  }

  void operator()(const KernelCall& call) const {
    std::array<ConstView, most_operands> operands;
    std::array<View, most_results> results;
    for (size_t i = 0; i < call.operands.size(); ++i) {
      if (call.operands[i] != nullptr) operands[i] = ConstView(operands_[i], call.operands[i]);
    }
    for (size_t i = 0; i < call.results.size(); ++i) results[i] = View(results_[i], call.results[i]);
    auto* scratch = reinterpret_cast<float*>(call.shared);
    const auto multiply = [&](const float* hidden, float* sums) {
      matrix_->multiply(hidden, batch_, sums, call.shared + 4 * sweep_floats_);
    };
    const auto apply = [&](ops::UnaryFunction function, float* values, int64_t count) {
      using enum kernels::FloatFunction;
      kernels_->float_unary(values, {function == ops::UnaryFunction::tanh ? tanh : sigmoid}, values, count);
    };
    in_context([&] { return *place_; }, [&] { op_.run({operands, results}, {multiply, apply}, scratch); });
  }

 private:
  static constexpr size_t most_operands = Recurrence::peepholes + 1;
  static constexpr size_t most_results = Recurrence::last_cell + 1;

  const kernels::Kernels* kernels_;
  Recurrence op_;
  std::shared_ptr<const std::string> place_;
  std::shared_ptr<const Matrix> matrix_;
  int64_t batch_;
  int64_t sweep_floats_;
  std::array<Type, most_operands> operands_;
  std::array<Type, most_results> results_;
};

std::optional<OpKernel> recurrence_kernel(const KernelContext& context) {
  if (!context.is_constant(Recurrence::weights)) return std::nullopt;
  return context.dtype(Recurrence::weights) == DType::f32
             ? RecurrenceRun<FloatRecurrent>::make_op_kernel(context)
             : RecurrenceRun<ByteRecurrent>::make_op_kernel(context);
}

}  // namespace

void register_recurrence(KernelTable& table) { table.add<ops::Recurrence>(recurrence_kernel); }

}  // namespace rq::cpu
