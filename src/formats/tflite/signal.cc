// The custom operators of TFLite Micro's signal library. Those that keep samples between runs become slices
// and concatenations of a state.
#include <algorithm>
#include <bit>

#include "base/integers.h"
#include "formats/tflite/arithmetic.h"
#include "formats/tflite/custom_options.h"
#include "ops/signal/front_end.h"
#include "ops/signal/real_fft.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/slice.h"

namespace rq::tflite {
namespace {

using ops::BinaryFunction;

/// Bounds every length in an option, so that no product of a few of them overflows.
constexpr int64_t longest_signal = 1 << 20;

int64_t length_option(Translation& node, const char* name, int64_t least, int64_t most = longest_signal) {
  const int64_t value = CustomOptions(node.custom_options()).integer(name);
  require(value >= least && value <= most, "expected a {} from {} to {}, found {}", name, least, most, value);
  return value;
}

/// The operators take stored values, whatever scale the file declares.
ValueId plain_input(Translation& node, int index = 0) { return node.reinterpret(node.input(index), {}); }

void define_plain(Translation& node, ValueId value, int index = 0) {
  const Type declared = node.output_type(index);
  require(node.type(value).element_count() == declared.element_count(),
          "the result has shape {}, but the file declares {}", node.type(value).shape, declared.shape);
  node.define(node.reinterpret(node.reshape(value, declared.extents()), declared.quantization), index);
}

/// Input 0 as rows of samples.
ValueId sample_rows(Translation& node, std::initializer_list<DType> dtypes) {
  node.dtype_among(dtypes);
  const Type& type = node.input_type();
  require(type.is_static() && type.shape.rank() > 0 && type.element_count() > 0,
          "expected samples of a fixed shape, found {}", type.shape);
  return node.reshape(plain_input(node),
                      {type.element_count() / type.extents().back(), type.extents().back()});
}

ValueId samples_between(Translation& node, ValueId rows, int64_t first, int64_t end) {
  return node.add(ops::Slice{.starts = {first}, .ends = {end}, .axes = {1}}, {rows});
}

ValueId followed_by_zeros(Translation& node, ValueId rows, int64_t count) {
  return count == 0 ? rows : node.add(ops::Pad{.pads = {0, 0, 0, count}}, {rows});
}

/// The state that belongs to an output. It starts as zeros.
Variable& state_of(Translation& node, int output) {
  return node.variables().of_tensor(node.output_tensor(output));
}

/// `rows` after the last `count` samples that came before them.
ValueId after_history(Translation& node, ValueId rows, int64_t count) {
  if (count == 0) return rows;
  const Extents extents = node.type(rows).extents();
  Variable& history = state_of(node, 0);
  const ValueId all = node.add(ops::Concat{.axis = 1},
                               {node.variables().read(history, {DType::i16, {extents[0], count}}), rows});
  history.value = samples_between(node, all, extents[1], extents[1] + count);
  return all;
}

ValueId with_count(Translation& node, BinaryFunction function, ValueId counter, int64_t count) {
  return compute(node, function, counter, node.add_constant(Tensor::scalar(static_cast<int32_t>(count))));
}

void signal_window(Translation& node) {
  define_plain(node, node.add(ops::Taper{length_option(node, "shift", 0, 31)},
                              {plain_input(node), plain_input(node, 1)}));
}

void signal_auto_scale(Translation& node) {
  const std::vector<ValueId> results = node.add_multi(ops::AutoScale{}, {plain_input(node)}, {{}, {}});
  for (const int i : {0, 1}) define_plain(node, results[i], i);
}

template <bool Inverse>
void signal_fft(Translation& node) {
  ValueId rows = sample_rows(node, {DType::i16, DType::i32, DType::f32});
  const Type type = node.type(rows);
  const int64_t length = length_option(node, "fft_length", 4);
  if (!std::has_single_bit(static_cast<uint64_t>(length)))
    unsupported("an fft_length that is no power of two");
  const int64_t given = type.extents()[1];
  require(Inverse ? given == length + 2 : given <= length,
          "expected {} {} values for each transform, found {}", Inverse ? "exactly" : "at most",
          Inverse ? length + 2 : length, given);
  if (!Inverse) rows = followed_by_zeros(node, rows, length - given);
  node.charge(6 * length);
  const ops::RealFft op{Inverse};
  define_plain(node, node.add(op, {rows, node.add_constant(op.twiddles(type.dtype, length))}));
}

void signal_energy(Translation& node) {
  const ops::SpectralEnergy op{length_option(node, "start_index", 0), length_option(node, "end_index", 0)};
  define_plain(node, node.add(op, {plain_input(node)}));
}

void signal_filter_bank(Translation& node) {
  const auto bands = static_cast<size_t>(length_option(node, "num_channels", 1) + 1);
  const std::vector<int64_t> rising = node.integers(1, "weights");
  const std::vector<int64_t> falling = node.integers(2, "weights");
  const std::vector<int64_t> firsts = node.integers(4, "starts of the weights");
  ops::FilterBank op{node.integers(3, "starts of the bands"), node.integers(5, "widths of the bands")};
  require(std::min({op.starts.size(), op.widths.size(), firsts.size()}) >= bands,
          "expected the starts and widths of {} bands", bands);
  op.starts.resize(bands);
  op.widths.resize(bands);
  std::vector<int16_t> weights;
  for (size_t b = 0; b < bands; ++b) {
    const int64_t count = std::min(std::ssize(rising), std::ssize(falling));
    require(firsts[b] >= 0 && op.widths[b] >= 0 && op.widths[b] <= count - firsts[b],
            "expected band {} within {} weights, found {} from {} on", b, count, op.widths[b], firsts[b]);
    node.charge(4 * op.widths[b]);
    for (int64_t k = firsts[b]; k < firsts[b] + op.widths[b]; ++k)
      weights.insert(weights.end(), {static_cast<int16_t>(rising[k]), static_cast<int16_t>(falling[k])});
  }
  define_plain(node, node.add(std::move(op), {plain_input(node), node.add_constant(Tensor::list(weights))}));
}

void signal_square_root(Translation& node) {
  define_plain(node, node.add(ops::ScaledRoot{}, {plain_input(node), plain_input(node, 1)}));
}

void signal_spectral_subtraction(Translation& node) {
  const CustomOptions options(node.custom_options());
  const ops::NoiseSubtraction op{
      {options.integer("smoothing"), options.integer("one_minus_smoothing"),
       options.integer("alternate_smoothing"), options.integer("alternate_one_minus_smoothing")},
      options.integer("min_signal_remaining"),
      options.integer("spectral_subtraction_bits"),
      options.integer("smoothing_bits"),
      options.integer("clamping") != 0};
  Variable& noise = state_of(node, 1);
  const ValueId before = node.variables().read(noise, {DType::u32, {length_option(node, "num_channels", 1)}});
  const std::vector<ValueId> results = node.add_multi(op, {plain_input(node), before}, {{}, {}});
  noise.value = results[1];
  for (const int i : {0, 1}) define_plain(node, results[i], i);
}

void signal_pcan(Translation& node) {
  define_plain(node, node.add(ops::GainControl{length_option(node, "snr_shift", 0, 63)},
                              {plain_input(node), plain_input(node, 1), plain_input(node, 2)}));
}

void signal_log(Translation& node) {
  const ops::ScaledLog op{length_option(node, "output_scale", 0, INT32_MAX),
                          length_option(node, "input_correction_bits", 0, 31)};
  define_plain(node, node.add(op, {plain_input(node), node.add_constant(ops::ScaledLog::corrections())}));
}

void signal_delay(Translation& node) {
  const ValueId rows = sample_rows(node, {DType::i16});
  const int64_t length = node.type(rows).extents()[1];
  define_plain(node, samples_between(node, after_history(node, rows, length_option(node, "delay_length", 0)),
                                     0, length));
}

// Without a prefill, frames start at whole steps from the first sample, and are valid once that many came in.
void signal_framer(Translation& node) {
  const ValueId rows = sample_rows(node, {DType::i16});
  const int64_t length = node.type(rows).extents()[1];
  const int64_t step = length_option(node, "frame_step", 1);
  const int64_t size = length_option(node, "frame_size", step);
  require(length % step == 0, "expected whole steps of {} samples, found {}", step, length);
  const bool is_prefilled = CustomOptions(node.custom_options()).integer("prefill") != 0;
  const int64_t waits = is_prefilled ? 0 : ceil_div(size, step) - 1;
  const ValueId all = after_history(node, rows, is_prefilled ? size - step : waits * step);
  std::vector<ValueId> frames;
  for (int64_t first = 0; first < length; first += step)
    frames.push_back(samples_between(node, all, first, first + size));
  define_plain(node, node.add(ops::Concat{.axis = 1}, frames));

  Variable& counter = state_of(node, 1);
  const ValueId steps = node.variables().read(counter, {DType::i32, Shape::scalar()});
  counter.value =
      with_count(node, BinaryFunction::min,
                 with_count(node, BinaryFunction::add, steps, std::min(length / step, waits)), waits);
  define_plain(node, with_count(node, BinaryFunction::equal, steps, waits), 1);
}

// The first frame fills the whole left context. The counter is the number of runs so far, less whole steps.
void signal_stacker(Translation& node) {
  const int64_t channels = length_option(node, "num_channels", 1);
  const int64_t right = length_option(node, "stacker_right_context", 0);
  const int64_t frames = length_option(node, "stacker_left_context", 0) + 1 + right;
  const int64_t step = length_option(node, "stacker_step", 1, frames);
  const ValueId frame = node.reshape(sample_rows(node, {DType::i16}), {1, 1, channels});
  Variable& counter = state_of(node, 1);
  const ValueId runs = node.variables().read(counter, {DType::i32, Shape::scalar()});
  Variable& history = state_of(node, 0);
  const ValueId held = node.variables().read(history, {DType::i16, {1, frames, channels}});
  const ValueId all = node.add(ops::Concat{.axis = 1}, {held, frame});
  history.value = node.add(ops::Where{}, {with_count(node, BinaryFunction::equal, runs, 0), frame,
                                          samples_between(node, all, 1, frames + 1)});
  define_plain(node, history.value);

  const ValueId wraps = with_count(node, BinaryFunction::equal, runs, right + step);
  const ValueId position =
      node.add(ops::Where{}, {wraps, node.add_constant(Tensor::scalar(static_cast<int32_t>(right))), runs});
  counter.value = with_count(node, BinaryFunction::add, position, 1);
  define_plain(node, with_count(node, BinaryFunction::equal, position, right), 1);
}

void signal_overlap_add(Translation& node) {
  const DType dtype = node.dtype_among({DType::i16, DType::f32});
  const ValueId frames = sample_rows(node, {dtype});
  const Extents extents = node.input_type().extents();
  require(extents.size() >= 2, "expected an input of [..., frames, samples], found {}", extents);
  const int64_t size = extents.back();
  const int64_t length = extents[extents.size() - 2] * size;
  const int64_t step = length_option(node, "frame_step", 1, size);
  const ValueId rows = node.reshape(frames, {extents.product() / length, length});
  Variable& pending = state_of(node, 0);
  ValueId sums = node.variables().read(pending, {dtype, {extents.product() / length, size}});
  std::vector<ValueId> finished;
  for (int64_t first = 0; first < length; first += size) {
    const DType wide = dtype == DType::i16 ? DType::i32 : dtype;
    sums =
        compute(node, BinaryFunction::add, cast(node, samples_between(node, rows, first, first + size), wide),
                cast(node, sums, wide));
    if (dtype == DType::i16) sums = cast(node, node.add(ops::Clip{{INT16_MIN, INT16_MAX}}, {sums}), dtype);
    finished.push_back(samples_between(node, sums, 0, step));
    sums = samples_between(node, followed_by_zeros(node, sums, step), step, step + size);
  }
  pending.value = sums;
  define_plain(node, node.add(ops::Concat{.axis = 1}, finished));
}

}  // namespace

void register_signal(CustomTable& table) {
  table.insert({{"SignalDelay", signal_delay},
                {"SignalEnergy", signal_energy},
                {"SignalFftAutoScale", signal_auto_scale},
                {"SignalFilterBank", signal_filter_bank},
                {"SignalFilterBankLog", signal_log},
                {"SignalFilterBankSpectralSubtraction", signal_spectral_subtraction},
                {"SignalFilterBankSquareRoot", signal_square_root},
                {"SignalFramer", signal_framer},
                {"SignalIrfft", signal_fft<true>},
                {"SignalOverlapAdd", signal_overlap_add},
                {"SignalPCAN", signal_pcan},
                {"SignalRfft", signal_fft<false>},
                {"SignalStacker", signal_stacker},
                {"SignalWindow", signal_window}});
}

}  // namespace rq::tflite
