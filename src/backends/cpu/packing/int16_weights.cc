// The packed data holds each channel's initial accumulator and then the weights. Those are `Int16Gemm` panels
// in the order [group][chunk][digit], or the weights of an `Int16Depthwise`.
#include "backends/cpu/packing/int16_weights.h"

#include <array>
#include <cstring>

#include "backends/cpu/integer_types.h"
#include "base/bytes.h"
#include "base/integers.h"

namespace rq::cpu {
namespace {

constexpr int64_t longest_chunk = 256;
constexpr int digit_bits = 8;

}  // namespace

Int16Weights::Int16Weights(const kernels::Kernels& kernels, DType dtype, int64_t depth, int64_t channels,
                           int64_t groups, bool one_input_per_group)
    : kernels_(&kernels),
      element_(dtype),
      depth_(depth),
      channels_(channels),
      groups_(groups),
      digits_(static_cast<int>(bytes_of(dtype))),
      chunks_(ceil_div(depth, longest_chunk)),
      k_groups_(ceil_div(depth, 2 * chunks_)),
      is_depthwise_(groups > 1 && groups == channels && one_input_per_group && digits_ == 1 && chunks_ == 1),
      partial_stride_(is_depthwise_ ? round_up(channels, 2 * int64_t{kernels.lanes}) : channels) {}

int64_t Int16Weights::starts_bytes() const { return round_up(8 * channels_, Buffer::alignment); }

int64_t Int16Weights::part_size() const {
  return 2 * k_groups_ * round_up(channels_ / groups_, kernels_->panel_columns);
}

int64_t Int16Weights::bytes() const {
  return starts_bytes() +
         2 * (is_depthwise_ ? 2 * k_groups_ * partial_stride_ : groups_ * chunks_ * digits_ * part_size());
}

int64_t Int16Weights::overread() const { return is_depthwise_ ? kernels::widest_vector : 4 * chunks_; }

const int16_t* Int16Weights::packed_weights(const void* packed) const {
  return static_cast<const int16_t*>(packed) + starts_bytes() / 2;
}

int64_t Int16Weights::first_slot(int64_t channel) const {
  if (is_depthwise_) {
    // The inverse of `kernels::depthwise_channel`.
    const int64_t width = 2 * int64_t{kernels_->lanes};
    const int64_t place = channel % width;
    return 2 * (channel / width * k_groups_ * width + place / 4 % 2 * kernels_->lanes + place / 8 * 4 +
                place % 4);
  }
  const int64_t columns = channels_ / groups_;
  const int64_t column = channel % columns;
  const int64_t width = kernels_->panel_columns;
  return channel / columns * chunks_ * digits_ * part_size() +
         2 * (column / width * k_groups_ * width + column % width);
}

void Int16Weights::pack(const Int16WeightSource& source, void* packed) const {
  std::memset(packed, 0, bytes());
  const int64_t k_group_stride = 2 * int64_t{is_depthwise_ ? 2 * kernels_->lanes : kernels_->panel_columns};
  const int64_t digit_stride = part_size();
  std::array<int64_t, longest_chunk> weights{};
  for (int64_t channel = 0; channel < channels_; ++channel) {
    int16_t* chunk = static_cast<int16_t*>(packed) + starts_bytes() / 2 + first_slot(channel);
    int64_t total = 0;
    for (int64_t first = 0; first < depth_; first += 2 * k_groups_, chunk += digits_ * digit_stride) {
      const int64_t count = std::min(2 * k_groups_, depth_ - first);
      const auto* stored = static_cast<const uint8_t*>(source.weights) + (channel * depth_ + first) * digits_;
      kernels_->load_integers(integers_at(stored, element_), source.zero_point(channel), 1, weights.data(),
                              count);
      for (int64_t k = 0; k < count; ++k) {
        int16_t* slot = chunk + k / 2 * k_group_stride + k % 2;
        total += weights[k];
        // Division truncates, so both digits are within +-255.
        *slot = static_cast<int16_t>(digits_ == 1 ? weights[k] : weights[k] % (1 << digit_bits));
        if (digits_ == 2) slot[digit_stride] = static_cast<int16_t>(weights[k] / (1 << digit_bits));
      }
    }
    static_cast<int64_t*>(packed)[channel] =
        (source.biases != nullptr ? source.biases[channel] : 0) + source.input_offset * total;
  }
}

void Int16Weights::multiply(const void* packed, const int16_t* rows, int64_t count, int32_t* partial,
                            int64_t* accs) const {
  const int64_t columns = channels_ / groups_;
  const int64_t parts = chunks_ * digits_;
  // The GEMM loads its initial accumulators from the epilogue. Here those are zeros, because the real initial
  // values need 64 bits and are added later.
  constexpr int64_t most_columns = 512;
  static constexpr std::array<int32_t, most_columns> zeros{};
  for (int64_t part = 0; part < parts; ++part) {
    for (int64_t group = 0; group < groups_; ++group) {
      const int16_t* left = rows + group * depth_ + part / digits_ * 2 * k_groups_;
      const int16_t* right = packed_weights(packed) + (group * parts + part) * part_size();
      for (int64_t first = 0; first < columns; first += most_columns) {
        kernels_->int16_gemm({.rows = kernels::dense_rows(left, count, 2 * groups_ * depth_),
                              .k_groups = k_groups_,
                              .weights = right + first * 2 * k_groups_,
                              .columns = std::min(most_columns, columns - first),
                              .epilogue = {kernels::EpilogueKind::accumulators, zeros.data()},
                              .out = reinterpret_cast<uint8_t*>(partial + group * columns + first),
                              .out_stride = partial_bytes()});
      }
    }
    if (accs == nullptr) return;
    kernels_->add_partial_sums({partial, partial_stride_, static_cast<int>(part % digits_) * digit_bits,
                                part == 0 ? static_cast<const int64_t*>(packed) : nullptr, accs, count,
                                channels_});
  }
}

void Int16Weights::multiply_windows(const void* packed, const int16_t* first, int64_t count, int64_t stride,
                                    const int32_t* offsets, int32_t* partial) const {
  kernels_->int16_depthwise({first, offsets, 2 * k_groups_, packed_weights(packed), channels_, partial, count,
                             stride, partial_stride_});
}

void Int16Weights::finish_windows(const void* packed, const int32_t* partial, int64_t count,
                                  int64_t* accs) const {
  kernels_->add_partial_sums(
      {partial, partial_stride_, 0, static_cast<const int64_t*>(packed), accs, count, channels_});
}

}  // namespace rq::cpu
