// Integer convolutions and matmuls that the 8-bit kernels do not support: 16-bit operands, accumulators past
// 32 bits, computed weights, and depthwise layers with a dynamic zero point. Both operands become int16.
#include <cmath>

#include "backends/cpu/integer_types.h"
#include "backends/cpu/operators/int16_rows.h"
#include "backends/cpu/operators/kernel_table.h"
#include "ops/nn/accumulator.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"

namespace rq::cpu {
namespace {

using ops::gemm::Operand;

/// A copy of the input with its padding in place, as [batch, depth, height, width, channels] of i16.
struct PaddedVolume {
  static std::optional<PaddedVolume> of(int64_t batch, const ops::VolumeWindow& axes, int64_t channels) {
    PaddedVolume volume{batch, axes, channels};
    double size = static_cast<double>(batch) * static_cast<double>(channels);
    double input_size = size;
    for (size_t i = 0; i < axes.size(); ++i) {
      volume.extents[i] = axes[i].span(axes[i].output);
      size *= static_cast<double>(volume.extents[i]);
      input_size *= static_cast<double>(axes[i].input);
    }
    // Offsets are 32 bits. A window far larger than its image is also left to the reference kernel.
    return size <= std::min(0x1p29, 0x1p21 + 64 * input_size) ? std::optional(volume) : std::nullopt;
  }

  bool is_unpadded() const {
    return std::ranges::equal(axes, extents, [](const ops::WindowAxis& axis, int64_t extent) {
      return axis.before == 0 && axis.input == extent;
    });
  }
  int64_t pixel_count() const { return batch * extents[0] * extents[1] * extents[2]; }
  int64_t output_count() const { return batch * axes[0].output * axes[1].output * axes[2].output; }
  int64_t index(int64_t item, int64_t z, int64_t y, int64_t x) const {
    return (((item * extents[0] + z) * extents[1] + y) * extents[2] + x) * channels;
  }
  /// The index of the first window in a line of results.
  int64_t line_start(int64_t line) const {
    const int64_t plane = line / axes[1].output;
    return index(plane / axes[0].output, plane % axes[0].output * axes[0].stride,
                 line % axes[1].output * axes[1].stride, 0);
  }

  /// Writes pixels [begin, end) of the padded copy.
  void fill(const KernelCall& call, const Int16Input& left, int64_t begin, int64_t end) const {
    const auto& [depth, height, width] = axes;
    for_each_line(begin, end, extents[2], [&](int64_t line, int64_t first, int64_t last) {
      const int64_t y = line % extents[1] - height.before;
      const int64_t z = line / extents[1] % extents[0] - depth.before;
      const int64_t item = line / extents[1] / extents[0];
      const bool is_inside = y >= 0 && y < height.input && z >= 0 && z < depth.input;
      const int64_t from = is_inside ? std::clamp(width.before, first, last) : last;
      const int64_t to = std::clamp(width.before + width.input, from, last);
      int16_t* out = reinterpret_cast<int16_t*>(call.shared) + line * extents[2] * channels;
      std::fill(out + first * channels, out + from * channels, left.padding());
      std::fill(out + to * channels, out + last * channels, left.padding());
      if (from == to) return;
      const int64_t source =
          ((item * depth.input + z) * height.input + y) * width.input + from - width.before;
      left.load(call, source * channels, (to - from) * channels, out + from * channels);
    });
  }

  int64_t batch;
  ops::VolumeWindow axes;
  int64_t channels;
  std::array<int64_t, ops::Volume::spatial_rank> extents{};
};

/// The weights, zero points and biases of a layer that computes some of them, and so packs them on each run.
class ComputedFilters {
 public:
  static bool takes(const KernelContext& context) {
    return (!context.has(Operand::bias) || context.dtype(Operand::bias) == DType::i32) &&
           (!context.has(Operand::weights_zero_point) || is_8_bit(context.dtype(Operand::weights)));
  }

  explicit ComputedFilters(const GemmLayer& layer)
      : type_(layer.context.type(Operand::weights)),
        channels_(layer.channels()),
        has_bias_(layer.context.has(Operand::bias)),
        zero_point_count_(layer.context.has(Operand::weights_zero_point)
                              ? layer.context.type(Operand::weights_zero_point).element_count()
                              : 0) {}

  int64_t bias_bytes() const { return round_up(8 * channels_, Buffer::alignment); }

  /// `biases` has room for `bias_bytes`.
  void pack(const KernelCall& call, const Int16RowBlock& gemm, int64_t* biases, void* packed) const {
    if (has_bias_) std::copy_n(call.in<int32_t>(Operand::bias), channels_, biases);
    const auto zero_point = [&](int64_t channel) {
      if (zero_point_count_ == 0) return type_.quantization.zero_point(channel);
      return Int16Input::read_zero_point(call, Operand::weights_zero_point, type_.dtype,
                                         channel % zero_point_count_);
    };
    gemm.weights.pack(
        {call.in(Operand::weights), zero_point, has_bias_ ? biases : nullptr, gemm.left.offset()}, packed);
  }

 private:
  Type type_;
  int64_t channels_;
  bool has_bias_;
  int64_t zero_point_count_;
};

/// The shared scratch holds the padded input, unless that is read in place, and then, for computed filters,
/// their biases and packed weights.
class Int16Conv {
 public:
  Int16Conv(const GemmLayer& layer, const PaddedVolume& volume, int64_t groups,
            const std::vector<int64_t>& biases, double largest_bias)
      : kernels_(&layer.context.kernels()),
        volume_(volume),
        channels_(layer.channels()),
        gemm_(layer, layer.context.type(Operand::weights).element_count() / layer.channels(),
              layer.channels(), groups, largest_bias),
        pixels_(layer.context.split(volume.pixel_count(),
                                    static_cast<double>(volume.pixel_count() * volume.channels) / 4)),
        outputs_(layer.context.split(
            volume.output_count(), static_cast<double>(volume.output_count()) * gemm_.cycles_per_row(), 8)) {
    list_runs(groups);
    copies_ = layer.context.dtype(0) != DType::i16 || !volume.is_unpadded() || !layer.context.has_slack(0) ||
              gemm_.weights.overread() > arena_slack;
    if (layer.has_constant_filters()) {
      pack(layer, groups, biases);
    } else {
      computed_.emplace(layer);
    }
  }

  OpKernel make_op_kernel() const {
    return {.name = gemm_.weights.is_depthwise() ? "wide depthwise" : "wide gemm",
            .run = *this,
            .scratch_bytes = gemm_.scratch_bytes(),
            .shared_bytes = image_bytes() + (computed_ ? computed_->bias_bytes() + gemm_.weights.bytes() : 0),
            .takes_rider = true};
  }

  void operator()(const KernelCall& call) const {
    uint8_t* const room = call.shared + image_bytes();
    if (computed_)
      computed_->pack(call, gemm_, reinterpret_cast<int64_t*>(room), room + computed_->bias_bytes());
    const void* packed = computed_ ? room + computed_->bias_bytes() : packed_->as<uint8_t>();
    if (copies_)
      call.parallel_for(
          pixels_, [&](int64_t begin, int64_t end, uint8_t*) { volume_.fill(call, gemm_.left, begin, end); });
    const auto* image = copies_ ? reinterpret_cast<const int16_t*>(call.shared) : call.in<int16_t>();
    call.parallel_for(outputs_, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for (; begin < end; begin += gemm_.block_rows()) {
        const int64_t count = std::min(gemm_.block_rows(), end - begin);
        sum_block(packed, image, begin, count, scratch);
        narrow_ ? gemm_.finish(call, *narrow_, begin, count, scratch)
                : gemm_.finish(call, begin, count, scratch);
        call.finished(begin * channels_, (begin + count) * channels_, scratch);
      }
    });
  }

 private:
  int64_t image_bytes() const {
    if (!copies_) return 0;
    return round_up(2 * volume_.pixel_count() * volume_.channels + gemm_.weights.overread(),
                    Buffer::alignment);
  }

  /// Lists the contiguous runs of a window that make up one GEMM row, in the order [group][tap][channel].
  void list_runs(int64_t groups) {
    const auto& [z, y, x] = volume_.axes;
    const int64_t joined = groups == 1 && x.dilation == 1 ? x.kernel : 1;
    run_size_ = joined * volume_.channels / groups;
    is_pointwise_ = std::max({z.kernel, y.kernel, x.kernel, z.stride, y.stride, x.stride}) == 1;
    for (int64_t group = 0; group < (gemm_.weights.is_depthwise() ? 1 : groups); ++group) {
      for_each_position({z.kernel, y.kernel, x.kernel / joined}, [&](const Extents& tap, int64_t) {
        const int64_t start = volume_.index(0, tap[0] * z.dilation, tap[1] * y.dilation, tap[2] * x.dilation);
        offsets_.push_back(static_cast<int32_t>(2 * (start + group * run_size_)));
      });
    }
    if (gemm_.weights.is_depthwise()) offsets_.resize(round_up(std::ssize(offsets_), 2));
  }

  void pack(const GemmLayer& layer, int64_t groups, const std::vector<int64_t>& biases) {
    const KernelContext& context = layer.context;
    packed_ = context.packed<Buffer>({"int16", {groups, gemm_.left.offset()}}, [&] {
      const Tensor weights = context.constant(Operand::weights);
      const std::vector<int64_t> zero_points = layer.zero_points();
      const auto zero_point = [&](int64_t channel) { return static_cast<int32_t>(zero_points[channel]); };
      auto packed = std::make_shared<Buffer>(gemm_.weights.bytes());
      gemm_.weights.pack({weights.bytes().data(), zero_point, biases.data(), gemm_.left.offset()},
                         packed->data());
      return std::shared_ptr<const Buffer>(packed);
    });
    if (!gemm_.weights.has_one_part() || !layer.rescale || bytes_of(context.result().dtype) != 2 ||
        context.has(Operand::x_zero_point) || context.has(Operand::weights_zero_point))
      return;
    narrow_ =
        context.packed<PackedEpilogue>({"int16 epilogue"}, [&] { return pack_epilogue(layer, biases); });
  }

  /// Null if an accumulator could leave 32 bits.
  std::shared_ptr<const PackedEpilogue> pack_epilogue(const GemmLayer& layer,
                                                      const std::vector<int64_t>& biases) const {
    const IntegerRange inputs = ops::centered_range(layer.context.type(Operand::x));
    const Tensor weights = layer.context.constant(Operand::weights);
    std::vector<Accumulator> slots;
    for (const ops::WeightTotals totals : ops::weight_totals(weights.view(), 0)) {
      const auto channel = std::ssize(slots);
      slots.push_back({Int16Weights::initial_value(packed_->data(), channel),
                       ops::accumulator_range(totals, inputs, biases[channel]), layer.rescale.at(channel)});
    }
    auto epilogue = PackedEpilogue::for_int16(std::move(slots), layer.rescale.rounding, kernels_->lanes);
    return epilogue ? std::make_shared<const PackedEpilogue>(std::move(*epilogue)) : nullptr;
  }

  void sum_block(const void* packed, const int16_t* image, int64_t begin, int64_t count,
                 uint8_t* scratch) const {
    const Int16Weights& weights = gemm_.weights;
    int64_t* const accs = narrow_ ? nullptr : Int16RowBlock::accs(scratch);
    if (weights.is_depthwise()) {
      for_each_run(image, begin, count, [&](int64_t row, const int16_t* window, int64_t length) {
        weights.multiply_windows(packed, window, length, window_stride(), offsets_.data(),
                                 gemm_.partial(scratch, row));
      });
      if (accs != nullptr) weights.finish_windows(packed, gemm_.partial(scratch), count, accs);
      return;
    }
    if (!is_pointwise_) {
      const int64_t runs = std::ssize(offsets_);
      for_each_run(image, begin, count, [&](int64_t row, const int16_t* window, int64_t length) {
        for (int64_t run = 0; run < runs; ++run) {
          kernels_->copy_rows(window + offsets_[run] / 2, 2 * window_stride(),
                              gemm_.rows(scratch) + (row * runs + run) * run_size_, 2 * runs * run_size_,
                              length, 2 * run_size_);
        }
      });
    }
    weights.multiply(packed, is_pointwise_ ? image + begin * volume_.channels : gemm_.rows(scratch), count,
                     gemm_.partial(scratch), accs);
  }

  int64_t window_stride() const { return volume_.axes.back().stride * volume_.channels; }

  /// Calls `visit(row in the block, first window, count)` for each run of windows within one line.
  template <class Visit>
  void for_each_run(const int16_t* image, int64_t begin, int64_t count, const Visit& visit) const {
    const int64_t width = volume_.axes.back().output;
    for_each_line(begin, begin + count, width, [&](int64_t line, int64_t first, int64_t last) {
      visit(line * width + first - begin, image + volume_.line_start(line) + first * window_stride(),
            last - first);
    });
  }

  const kernels::Kernels* kernels_;
  PaddedVolume volume_;
  int64_t channels_;
  Int16RowBlock gemm_;
  WorkSplit pixels_;
  WorkSplit outputs_;
  std::vector<int32_t> offsets_;
  int64_t run_size_ = 0;
  bool is_pointwise_ = false;
  bool copies_ = true;
  std::shared_ptr<const Buffer> packed_;
  /// Set if 32 bits hold the accumulators.
  std::shared_ptr<const PackedEpilogue> narrow_;
  std::optional<ComputedFilters> computed_;
};

std::optional<OpKernel> int16_layer_kernel(const GemmLayer& layer, const std::optional<PaddedVolume>& volume,
                                           int64_t groups) {
  const KernelContext& context = layer.context;
  const bool is_constant = layer.has_constant_filters();
  if (!volume || !Int16Input::takes(context) || !storage_of(context.result().dtype) ||
      !(is_constant || ComputedFilters::takes(context)) ||
      context.type(Operand::weights).element_count() / layer.channels() * groups > longest_table)
    return std::nullopt;
  const std::vector<int64_t> biases = is_constant ? layer.biases() : std::vector<int64_t>();
  double largest_bias = is_constant ? 0 : 0x1p31;
  for (const int64_t bias : biases)
    largest_bias = std::max(largest_bias, std::abs(static_cast<double>(bias)));
  // The products add up to less than 2^52, so with this bound no accumulator overflows int64.
  if (largest_bias > 0x1p61) return std::nullopt;
  OpKernel kernel = Int16Conv(layer, *volume, groups, biases, largest_bias).make_op_kernel();
  if (is_constant) kernel.packed_from = context.has(Operand::x_zero_point) ? Operand::x_zero_point + 1 : 1;
  return kernel;
}

std::optional<OpKernel> int16_conv_kernel(const KernelContext& context) {
  const auto& conv = context.op<ops::Conv>();
  if (conv.layout != ops::Layout::channels_last) return std::nullopt;
  const Extents image = context.extents(0);
  const Extents kernel = context.extents(Operand::weights).slice(1, image.size() - 1);
  const ops::VolumeWindow axes = ops::volume_window(conv.window, image, conv.layout, kernel);
  return int16_layer_kernel(GemmLayer::of<ops::Conv>(context), PaddedVolume::of(image[0], axes, image.back()),
                            conv.groups);
}

// The grouped 8-bit GEMM would accept such a layer too, but would use only one lane of each vector.
std::optional<OpKernel> int16_depthwise_kernel(const KernelContext& context) {
  const int64_t groups = context.op<ops::Conv>().groups;
  return groups > 1 && groups == context.extents(Operand::weights)[0] &&
                 context.extents(Operand::weights).back() == 1
             ? int16_conv_kernel(context)
             : std::nullopt;
}

std::optional<OpKernel> int16_dense_kernel(const KernelContext& context) {
  if (!context.op<ops::MatMul>().transposed_b || context.extents(Operand::weights).size() != 2)
    return std::nullopt;
  if (!context.is_constant(Operand::weights) && !context.has(Operand::bias)) return std::nullopt;
  const int64_t depth = context.extents(0).back();
  ops::VolumeWindow axes;
  axes.back().input = axes.back().output = context.type(0).element_count() / depth;
  return int16_layer_kernel(GemmLayer::of<ops::MatMul>(context), PaddedVolume::of(1, axes, depth), 1);
}

}  // namespace

void register_int16_gemm(KernelTable& table) {
  table.add<ops::Conv>(int16_depthwise_kernel, Priority::special);
  table.add<ops::Conv>(int16_conv_kernel);
  table.add<ops::MatMul>(int16_dense_kernel);
}

}  // namespace rq::cpu
