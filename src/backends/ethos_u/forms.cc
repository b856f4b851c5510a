// The limits on each builtin's attributes, shapes and constants.
#include <algorithm>
#include <bit>

#include "backends/ethos_u/rules.h"
#include "ir/diagnostic.h"
#include "ops/math/reduce.h"
#include "ops/nn/conv.h"
#include "ops/nn/gemm.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/slice.h"

namespace rq::ethos_u {
namespace {

constexpr int64_t largest_extent = 1 << 16;

/// TFLite's VALID. SAME is another padding even where it adds nothing.
bool is_valid_padding(const ops::Window& window) {
  const auto is_zero = [](int64_t amount) { return amount == 0; };
  return window.padding == ops::Padding::listed && std::ranges::all_of(window.before, is_zero) &&
         std::ranges::all_of(window.after, is_zero);
}

int64_t largest_of(const Extents& values) { return values.empty() ? 1 : std::ranges::max(values); }

/// The batch, height, width and depth, with leading ones for a lower rank.
Extents as_image(const Type& type) {
  Extents image;
  for (int axis = type.shape.rank(); axis < 4; ++axis) image.push_back(1);
  for (const int64_t extent : type.extents()) image.push_back(extent);
  return image;
}

/// The same for an operator with a window, whose single spatial axis is written as the width.
Extents as_windowed_image(const Type& type) {
  const Extents own = type.extents();
  if (own.size() > 4)
    refuse("spatial-axes", "expected one or two spatial axes, found three",
           "express the layer with two-dimensional ones");
  return own.size() == 3 ? Extents{own[0], 1, own[1], own[2]} : as_image(type);
}

void check_window(const Subject& s, const ops::Window& window) {
  as_windowed_image(s.operand());
  const int64_t stride = largest_of(window.strides);
  if (s.generation == Generation::u85 || stride <= 3) return;
  if (s.builtin == "DEPTHWISE_CONV_2D")
    refuse("stride", rq::format("expected a depthwise stride of at most 3, found {}", stride),
           "use a smaller stride");
  if (!is_valid_padding(window) || largest_of(window.dilations) > 1)
    refuse("stride", rq::format("a stride of {} needs VALID padding and no dilation", stride),
           "pad the input in an operator of its own, or use a stride of at most 3");
}

void check_weights(const Subject& s) {
  const Tensor* weights = s.graph.constant(s.node.operand(ops::gemm::weights));
  if (weights == nullptr || s.builtin == "BATCH_MATMUL") {
    if (!s.node.op.is<ops::MatMul>())
      refuse("computed-weights", "expected constant weights", "export the weights as constants");
    if (s.generation == Generation::u55 && s.operand().dtype != DType::i8)
      refuse("element-type", rq::format("a product of two tensors needs i8, found {}", s.operand().dtype),
             "quantize both to int8");
    return;
  }
  if (!is_8_bit(weights->type().dtype))
    refuse("weight-type", rq::format("expected 8-bit weights, found {}", weights->type().dtype),
           "quantize the weights to 8 bits");
  const ValueId bias = s.node.operand(ops::gemm::bias);
  if (bias != ValueId::none && s.graph.constant(bias) == nullptr)
    refuse("bias", "expected a constant bias", "export the bias as a constant");
  if (bias != ValueId::none && bits_of(s.graph.type(bias).dtype) < 32)
    refuse("bias", rq::format("expected a bias of 32 or 64 bits, found {}", s.graph.type(bias).dtype),
           "store the bias as int32");
}

void check_transposed(const Subject& s, const ops::ConvTranspose& op) {
  const Extents in = as_windowed_image(s.operand());
  const Extents out = as_windowed_image(s.result());
  const Extents kernel = as_windowed_image(s.operand(ops::gemm::weights));
  const Extents strides =
      op.window.strides.size() == 2 ? op.window.strides : Extents{1, largest_of(op.window.strides)};
  const auto grows_by = [&](int axis, bool is_valid) {
    return out[axis] == in[axis] * strides[axis - 1] +
                            (is_valid ? std::max<int64_t>(kernel[axis] - strides[axis - 1], 0) : 0);
  };
  if (!(grows_by(1, false) && grows_by(2, false)) && !(grows_by(1, true) && grows_by(2, true)))
    refuse("transposed-shape", "expected the whole result of SAME or VALID padding",
           "compute all of it, and slice that");
  const auto is_line = [&](int axis) { return strides[axis - 1] == 1 && in[axis] == 1 && kernel[axis] == 1; };
  if (s.generation == Generation::u55 &&
      (largest_of(strides) > 2 || (strides[0] != strides[1] && !is_line(1) && !is_line(2))))
    refuse("stride", rq::format("expected transposed strides that are both 1 or both 2, found {}", strides),
           "upsample in steps of 2");
}

template <class Pool>
void check_pool(const Subject& s, const Pool& pool) {
  check_window(s, pool.window);
  const bool is_padded_average = std::is_same_v<Pool, ops::AveragePool> && !is_valid_padding(pool.window);
  if (is_padded_average && largest_of(pool.kernel) > 8)
    refuse("kernel", rq::format("expected a padded average of at most 8 by 8, found {}", pool.kernel),
           "use VALID padding");
  if (pool.kernel.product() > largest_extent || (pool.kernel.size() == 2 && pool.kernel[0] > 256))
    refuse("kernel", rq::format("expected at most 256 rows and 65,536 cells, found {}", pool.kernel),
           "pool in two steps");
}

void check_mean(const Subject& s, const ops::Reduce& op) {
  const Extents image = as_image(s.operand());
  const int rank = s.operand().shape.rank();
  if (rank > 4 || image[0] != 1)
    refuse("mean-batch", "expected a mean over a batch of 1", "reshape the batch into another axis");
  int64_t count = 1;
  for (const int64_t axis : op.axes_for(rank)) {
    const int64_t extent = image[axis + 4 - rank];
    count *= extent;
    if (extent >= 4096)
      refuse("mean-size",
             rq::format("expected a mean over fewer than 4,096 positions of an axis, found {}", extent),
             "reshape the axis into two");
    if (axis == rank - 1 && std::ranges::min(image.slice(1, 4)) > 1)
      refuse("mean-depth", "a mean over the depth needs a height, width or depth of 1",
             "reshape the height and the width into one axis");
  }
  const DType dtype = s.operand().dtype;
  if (count > (dtype == DType::i16 ? 1 << 16 : dtype == DType::u8 ? 1 << 23 : 1 << 24))
    refuse("mean-size", rq::format("a mean of {} values of {} is too large", count, dtype),
           "take it in two steps");
}

/// It is 0 unless it is a whole number. `ends` is 1 if the corners are aligned.
int64_t resize_factor(int64_t in, int64_t out, int64_t ends) {
  if (in == 1 && (ends == 1 || out == 1)) return out;
  return in > ends && (out - ends) % (in - ends) == 0 ? (out - ends) / (in - ends) : 0;
}

void check_resize(const Subject& s, const ops::Resize& op) {
  using enum ops::Coordinates;
  const Extents before = s.operand().extents();
  const Extents after = s.result().extents();
  Axes changed;
  for (int axis = 0; axis < before.size(); ++axis) {
    if (before[axis] != after[axis]) changed.push_back(axis);
  }
  if (changed.empty()) return;
  const int rows = ops::rows_of_image(before.size(), changed);
  const Extents in = ops::image_around(before, rows);
  const Extents out = ops::image_around(after, rows);
  const bool is_bilinear = s.builtin == "RESIZE_BILINEAR";
  if ((in[1] == 1 && in[2] == 1) || (s.generation == Generation::u85 && !is_bilinear)) return;
  const int64_t ends = op.coordinates == align_corners || op.coordinates == tflite_align_corners ? 1 : 0;
  const bool is_centred = ends == 0 && op.coordinates != asymmetric && op.coordinates != tflite_plain;
  const auto factor = [&](int axis) { return resize_factor(in[axis], out[axis], ends); };
  const int64_t larger = std::max(factor(1), factor(2));
  bool is_allowed = std::has_single_bit(static_cast<uint64_t>(factor(1))) &&
                    std::has_single_bit(static_cast<uint64_t>(factor(2)));
  if (s.generation == Generation::u55) {
    const bool is_line = (in[1] == 1 && out[1] == 1) || (in[2] == 1 && out[2] == 1);
    is_allowed =
        is_allowed && (factor(1) == factor(2) || is_line) && larger <= (is_bilinear && is_centred ? 2 : 8);
  }
  if (!is_allowed || larger > 1024 << ends) {
    refuse("resize-factor",
           rq::format("the NPU cannot resize {} to {} in this way", in.slice(1, 3), out.slice(1, 3)),
           s.generation == Generation::u55
               ? "enlarge both axes by 2, 4 or 8, and only by 2 for bilinear with half-pixel centres"
               : "enlarge by a power of two");
  }
}

void check_slice(const Subject& s, const ops::Slice& op) {
  const int rank = s.operand().shape.rank();
  for (int i = 0; i < op.steps.size(); ++i) {
    const int from_end = rank - (op.axes.empty() ? i : normalize_axis(op.axes[i], rank));
    if (op.steps[i] < 0 || (op.steps[i] > 1 && from_end != 2 && from_end != 3))
      refuse("slice-step", "expected steps that go forward, and exceed 1 only on the height and the width",
             "reshape so that the step is on one of those");
  }
}

void check_arg_max(const Subject& s, const ops::ArgExtreme& op) {
  const Extents extents = s.operand().extents();
  if (op.smallest) refuse("operator", "the NPU has no ARG_MIN", "negate the values");
  if (s.generation == Generation::u55 &&
      (normalize_axis(op.axis, extents.size()) != extents.size() - 1 || extents.back() > 127))
    refuse("arg-max", "expected to search the last axis, of at most 127 values",
           "leave the search to the processor");
}

void check_elements(const Subject& s) {
  const DType dtype = s.operand().dtype;
  const bool is_listed = s.builtin == "ELU"    ? dtype == DType::i8
                         : s.builtin == "GELU" ? is_8_bit(dtype)
                                               : dtype != DType::u8;
  if (!is_listed)
    refuse("element-type", rq::format("{} does not run on {}", s.builtin, dtype),
           "quantize the tensor to int8");
}

}  // namespace

void check_form(const Subject& s) {
  const Op& op = s.node.op;
  if (op.kind() == Kind::gemm) check_weights(s);
  if (const auto* conv = op.as<ops::Conv>()) check_window(s, conv->window);
  if (const auto* transposed = op.as<ops::ConvTranspose>()) check_transposed(s, *transposed);
  if (const auto* pool = op.as<ops::MaxPool>()) check_pool(s, *pool);
  if (const auto* pool = op.as<ops::AveragePool>()) check_pool(s, *pool);
  if (const auto* reduce = op.as<ops::Reduce>(); reduce != nullptr && s.builtin == "MEAN")
    check_mean(s, *reduce);
  if (const auto* resize = op.as<ops::Resize>()) check_resize(s, *resize);
  if (const auto* slice = op.as<ops::Slice>(); slice != nullptr && s.builtin == "STRIDED_SLICE")
    check_slice(s, *slice);
  if (const auto* search = op.as<ops::ArgExtreme>()) check_arg_max(s, *search);
  if (const auto* gather = op.as<ops::Gather>();
      gather != nullptr && normalize_axis(gather->axis, s.operand().shape.rank()) != 0)
    refuse("gather-axis", "expected to gather on the first axis", "transpose that axis to the front");
  if (s.is_any({"ELU", "GELU", "LOG", "RSQRT"})) check_elements(s);
  if (s.builtin == "SOFTMAX" && as_image(s.operand()).slice(1, 3).product() >= largest_extent)
    refuse("softmax-size", "expected fewer than 65,536 rows", "split the tensor");
  if (s.is_any({"MAXIMUM", "MINIMUM"}) && s.operand().quantization != s.result().quantization)
    refuse("same-scale", "expected the operands and the result to have one scale and zero point",
           "quantize them alike");
  const auto is_computed = [&](ValueId value) { return s.graph.constant(value) == nullptr; };
  if (s.is_any({"SLICE", "STRIDED_SLICE", "PAD", "PADV2", "MIRROR_PAD", "TRANSPOSE", "MEAN"}) &&
      (std::ranges::count_if(s.node.reads(), is_computed) > 1 || !s.node.attribute_inputs.empty()))
    refuse("computed-parameter", rq::format("expected the parameters of {} to be constants", s.builtin),
           "export them as constants");
}

}  // namespace rq::ethos_u
