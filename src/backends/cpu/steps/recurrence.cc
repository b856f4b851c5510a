// Recurrent layers in float: the operator's own sweep, with kernels for its products and its activations.
#include "ops/nn/recurrence.h"

#include "backends/cpu/packing/stage_blocks.h"
#include "backends/cpu/packing/words.h"
#include "backends/cpu/steps/steps.h"
#include "ops/quant/dynamic_quantize.h"

namespace rq::cpu {
namespace {

using ops::Recurrence;

/// Floats as they are, and bytes as 16-bit values less their zero points.
struct RecurrentMatrix {
  WordPanels panels;
  Buffer packed;
  std::optional<StageBlocks> stage{};  ///< Only for bytes.

  /// Null if a sum could leave 32 bits.
  static std::shared_ptr<const RecurrentMatrix> pack(const Site& site) {
    const Tensor tensor = site.constant(Recurrence::weights);
    const ConstView weights = tensor.view();
    const int64_t width = weights.extents()[0];
    const int64_t units = weights.extents()[1];
    const WordPanels panels = weights.quantization() ? WordPanels::of_halves(site.kernels(), units, width)
                                                     : WordPanels::of_floats(site.kernels(), units, width);
    RecurrentMatrix matrix{panels, Buffer(static_cast<size_t>(panels.bytes() + arena_slack))};
    const void* columns = weights.data();
    std::vector<int16_t> halves;
    if (weights.quantization()) {
      halves.resize(static_cast<size_t>(width * 2 * panels.words()));
      for_each_position(weights.extents(), [&](const Extents& at, int64_t index) {
        halves[at[0] * 2 * panels.words() + at[1]] =
            static_cast<int16_t>(weights.integer(index) - weights.quantization().zero_point(at[0]));
      });
      columns = halves.data();
      const std::vector<ChannelSum> sums(static_cast<size_t>(width), bounded_sum(255 * 255 * units, {}));
      matrix.stage = StageBlocks::for_sums(sums, site.kernels().lanes);
      if (!matrix.stage) return nullptr;
    }
    panels.pack(columns, true, matrix.packed.as<uint8_t>());
    return std::make_shared<const RecurrentMatrix>(std::move(matrix));
  }
};

class RecurrenceRun {
 public:
  RecurrenceRun(const Site& site, std::shared_ptr<const RecurrentMatrix> matrix)
      : kernels_(&site.kernels()),
        op_(site.op<Recurrence>()),
        place_(describe(site.node())),
        matrix_(std::move(matrix)),
        batch_(site.extents(Recurrence::projected)[1]),
        units_(site.extents(Recurrence::weights)[1]),
        sweep_floats_(Recurrence::scratch_floats(site.extents(Recurrence::projected))) {
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (site.has(i)) operands_[i] = site.type(i);
    }
    for (size_t i = 0; i < op_.result_count(); ++i) results_[i] = site.result(i);
  }

  /// The sweep's, then for bytes the integer sums, and h as 16-bit values and as bytes.
  int64_t shared_bytes() const {
    return 4 * sweep_floats_ + batch_ * (4 * width() + 2 * row_halves() + units_);
  }

  void operator()(const StepCall& call) const {
    std::array<ConstView, most_operands> operands;
    std::array<View, most_results> results;
    for (size_t i = 0; i < call.operands.size(); ++i) {
      if (call.operands[i] != nullptr) operands[i] = ConstView(operands_[i], call.operands[i]);
    }
    for (size_t i = 0; i < call.results.size(); ++i) results[i] = View(results_[i], call.results[i]);
    auto* scratch = reinterpret_cast<float*>(call.shared);
    const auto multiply = [&](const float* hidden, float* sums) {
      if (matrix_->stage) return multiply_bytes(hidden, sums, call.shared + 4 * sweep_floats_);
      matrix_->panels.multiply_floats(hidden, batch_, matrix_->packed.as<uint8_t>(), sums);
    };
    const auto apply = [&](ops::UnaryFunction function, float* values, int64_t count) {
      using enum kernels::FloatFunction;
      kernels_->float_unary(values, {function == ops::UnaryFunction::tanh ? tanh : sigmoid}, values, count);
    };
    in_context([&] { return place_; }, [&] { op_.run({operands, results}, {multiply, apply}, scratch); });
  }

 private:
  static constexpr size_t most_operands = Recurrence::peepholes + 1;
  static constexpr size_t most_results = Recurrence::last_cell + 1;

  int64_t width() const { return matrix_->panels.columns(); }
  int64_t row_halves() const { return round_up(units_, 2); }

  void multiply_bytes(const float* hidden, float* sums, uint8_t* scratch) const {
    auto* exact = reinterpret_cast<int32_t*>(scratch);
    auto* halves = reinterpret_cast<int16_t*>(exact + batch_ * width());
    auto* bytes = reinterpret_cast<uint8_t*>(halves + batch_ * row_halves());
    std::array<float, 2> range{};
    kernels_->float_range(hidden, batch_ * units_, range.data());
    const auto pair = ops::DynamicQuantize::parameters_for(range[0], range[1]);
    kernels_->quantize(hidden, {.scale = pair.scale, .range = {pair.zero_point}}, bytes, batch_ * units_);
    // Where the units are odd, whatever follows a row meets a weight of 0.
    for (int64_t item = 0; item < batch_; ++item)
      kernels_->widen(bytes + item * units_, 0, pair.zero_point, halves + item * row_halves(), units_);
    kernels_->wide_gemm(
        {{.first_line = reinterpret_cast<const uint8_t*>(halves), .count = batch_, .step = 2 * row_halves()},
         matrix_->panels.words(),
         matrix_->packed.as<int16_t>(),
         width(),
         matrix_->stage->stage(),
         scratch,
         4 * width()});
    const Quantization& quantization = operands_[Recurrence::weights].quantization;
    for (int64_t item = 0; item < batch_; ++item) {
      for (int64_t column = 0; column < width(); ++column)
        *sums++ = static_cast<float>(*exact++) * (pair.scale * quantization.scale(column));
    }
  }

  const kernels::Kernels* kernels_;
  Recurrence op_;
  std::string place_;
  std::shared_ptr<const RecurrentMatrix> matrix_;
  int64_t batch_;
  int64_t units_;
  int64_t sweep_floats_;
  std::array<Type, most_operands> operands_;
  std::array<Type, most_results> results_;
};

}  // namespace

std::optional<Step> recurrence_step(const Site& site) {
  if (!site.is_constant(Recurrence::weights)) return std::nullopt;
  const auto matrix =
      site.packed<RecurrentMatrix>(PackedKey("recurrence"), [&] { return RecurrentMatrix::pack(site); });
  if (!matrix) return std::nullopt;
  const RecurrenceRun run(site, matrix);
  return Step{.kernel = matrix->stage ? "dynamic recurrence" : "float recurrence",
              .run = run,
              .shared_bytes = run.shared_bytes()};
}

}  // namespace rq::cpu
