// A resize is matched by the positions that it samples, not by its attributes. It uses whichever of NNAPI's
// three modes samples the same positions at these sizes.
#include "ops/nn/resize.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "backends/nnapi/model_builder.h"

namespace rq::nnapi {
namespace {

enum class Sampling : uint8_t { plain, half_pixel, align_corners };

/// Each position of a resized axis is compared, so this bounds the time.
constexpr int64_t longest_resized_axis = 1 << 16;

/// The position that NNAPI samples, in float32 as it computes it. A nearest neighbour's is a whole number.
double sampled_position(Sampling sampling, bool is_nearest, int64_t in, int64_t out, int64_t index) {
  const int64_t corner = sampling == Sampling::align_corners && out > 1 ? 1 : 0;
  const float ratio = static_cast<float>(in - corner) / static_cast<float>(out - corner);
  const float centre = sampling == Sampling::half_pixel ? 0.5F : 0;
  const float scaled = (static_cast<float>(index) + centre) * ratio;
  const float nearest = sampling == Sampling::align_corners ? std::round(scaled) : std::floor(scaled);
  return std::clamp<double>(is_nearest ? nearest : scaled - centre, 0, static_cast<double>(in - 1));
}

class ResizeTranslator {
 public:
  ResizeTranslator(ModelBuilder& builder, const ops::Resize& resize)
      : builder_(builder),
        resize_(resize),
        is_nearest_(resize_.mode == ops::ResizeMode::nearest),
        kind_(is_nearest_ ? operations::resize_nearest : operations::resize_bilinear),
        in_(builder.extents()),
        out_(builder.result().extents()) {}

  void write() {
    check_activation(builder_.result());
    const Axes axes = resampled_axes();
    const std::optional<Sampling> common = sampling_for(axes);
    const bool has_mode_for_each =
        std::ranges::all_of(axes, [&](int64_t axis) { return sampling_for({axis}).has_value(); });
    // A linear resize in two steps would round twice.
    if (!common && !(is_nearest_ && has_mode_for_each)) refuse_sampling();
    need_same_parameters(kind_, builder_.input(), builder_.result());
    if (resize_.rescale)
      need_ratio(std::ldexp(resize_.rescale.at(0).value(), 2 * resize_.fraction_bits), 1, 255);
    if (axes.empty()) return builder_.define(builder_.read(), resize_.clamp);

    first_ = static_cast<int>(axes[0] == 1 && axes.size() == 1 && in_.size() == 4 ? 1 : axes.back() - 1);
    OperandId image = builder_.read(0, as_image(in_));
    Extents reached = in_;
    for (const int64_t axis : axes) {
      reached[axis] = out_[axis];
      if (!common) image = resized(image, *sampling_for({axis}), reached);
    }
    builder_.define(common ? resized(image, *common, reached) : image, resize_.clamp);
  }

 private:
  /// The axes that change. NNAPI allows at most two, which must be adjacent and must not include the batch.
  Axes resampled_axes() const {
    // An axis may keep its extent and still be resampled, by a scale just over 1.
    Axes scaled;
    for (int entry = 0; resize_.sizes.empty() && entry < std::ssize(resize_.scales); ++entry) {
      if (resize_.scales[entry] != 1)
        scaled.push_back(resize_.axes.empty() ? entry : normalize_axis(resize_.axes[entry], in_.size()));
    }
    Axes axes;
    for (int axis = 0; axis < in_.size(); ++axis) {
      if (in_[axis] == out_[axis] && !scaled.contains(axis)) continue;
      if (axis == 0 || (!axes.empty() && axis > axes[0] + 1) || out_[axis] > longest_resized_axis) {
        refuse("resize-axes",
               rq::format("NNAPI resizes only a height and a width, to at most {}, but this takes {} to {}",
                          longest_resized_axis, in_, out_),
               "leave the batch and the channels as they are");
      }
      axes.push_back(axis);
    }
    return axes;
  }

  double position_of_node(int axis, int64_t index) const {
    const ops::ResizeTap tap = resize_.tap(in_, axis, index);
    const double share = resize_.mode == ops::ResizeMode::linear
                             ? tap.fraction
                             : std::ldexp(tap.weight, -resize_.fraction_bits);
    return static_cast<double>(tap.low) + share * static_cast<double>(tap.high - tap.low);
  }

  bool samples_alike(Sampling sampling, int axis) const {
    // An error of 2^-9 on each of two axes moves an 8-bit result by less than one LSB. For floats, only the
    // rounding error of the position itself is allowed.
    const double linear_slack = builder_.is_quantized() ? 0x1p-9 : 0x1p-21 * static_cast<double>(in_[axis]);
    for (int64_t i = 0; i < out_[axis]; ++i) {
      const double theirs = sampled_position(sampling, is_nearest_, in_[axis], out_[axis], i);
      if (std::abs(position_of_node(axis, i) - theirs) > (is_nearest_ ? 0 : linear_slack)) return false;
    }
    return true;
  }

  /// The plain mode comes first, because it needs the lowest level.
  std::optional<Sampling> sampling_for(const Axes& axes) const {
    for (const Sampling sampling : {Sampling::plain, Sampling::half_pixel, Sampling::align_corners}) {
      const auto fits = [&](int64_t axis) { return samples_alike(sampling, static_cast<int>(axis)); };
      if (std::ranges::all_of(axes, fits)) return sampling;
    }
    return std::nullopt;
  }

  [[noreturn]] void refuse_sampling() const {
    const std::string rounding = is_nearest_ ? rq::format(" and {}", resize_.nearest) : "";
    const bool by_scales = resize_.sizes.empty();
    refuse("resize-coordinates",
           rq::format("from {} to {} by {}, with {}{}, it samples other positions than any mode of {} does",
                      in_, out_, by_scales ? "scales" : "sizes", resize_.coordinates, rounding, kind_.name),
           is_nearest_
               ? "resize by sizes, with asymmetric and floor, or half_pixel and round_prefer_ceil"
               : "resize by sizes or by a power of two, with half_pixel, asymmetric or align_corners");
  }

  bool is_channels_first() const { return in_.size() == 4 && first_ == 2; }

  Extents as_image(const Extents& extents) const {
    if (extents.size() == 4) return extents;
    return {extents.slice(0, first_).product(), extents[first_], extents[first_ + 1],
            extents.slice(first_ + 2, extents.size()).product()};
  }

  OperandId resized(OperandId image, Sampling sampling, const Extents& to) {
    std::vector<OperandId> inputs = {image, builder_.integer(to[first_ + 1]), builder_.integer(to[first_])};
    if (sampling != Sampling::plain)
      builder_.need_level(30, "a resize with half-pixel centres or aligned corners");
    // Earlier drivers disagree on which of the two sizes is the width.
    if (to[first_] != to[first_ + 1]) builder_.need_level(29, "a resize to a size that is not square");
    if (is_channels_first()) builder_.need_level(29, "a resize with the channels first");
    if (is_nearest_ || is_channels_first() || sampling != Sampling::plain)
      inputs.push_back(builder_.flag(is_channels_first()));
    if (sampling != Sampling::plain) {
      inputs.push_back(builder_.flag(sampling == Sampling::align_corners));
      inputs.push_back(builder_.flag(sampling == Sampling::half_pixel));
    }
    return builder_.apply(kind_, std::move(inputs), as_image(to));
  }

  ModelBuilder& builder_;
  const ops::Resize& resize_;
  bool is_nearest_;
  const OperationKind& kind_;
  Extents in_;
  Extents out_;
  /// The axis that NNAPI takes for the height. The next is the width.
  int first_ = 1;
};

void write_resize(ModelBuilder& builder, const ops::Resize& op) { ResizeTranslator(builder, op).write(); }

}  // namespace

void register_resize(OperationTable& table) { table.add(write_resize); }

}  // namespace rq::nnapi
