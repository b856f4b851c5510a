// Convolutions and fully connected layers on integers, with constant weights.
#include "ops/nn/gemm.h"

#include <algorithm>

#include "backends/c/emitters/emitters.h"
#include "backends/c/emitters/loops.h"
#include "backends/c/emitters/weights.h"
#include "backends/c/emitters/windows.h"
#include "base/integers.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"

namespace rq::c {
namespace {

/// The part of a kernel's name and arguments that all three kernels share.
struct GemmKernel {
  std::string variant;
  std::vector<Expression> constants;
  DType accumulator;
  /// The variant of rq_dense_indexed, if that can be used.
  std::string indexed_variant;
};

/// A filter whose output is constant often has an extreme bias or multiplier left from training. Replacing it
/// by an equivalent filter with small numbers lets the whole layer use 32-bit accumulators.
void simplify_constant_filters(Filters& filters, IntegerRange inputs) {
  if (filters.rescale.multipliers.size() == 1) return;
  // A bias of 8 * result with a multiplier of 1/8 is exact under every rule, and takes the fast path.
  for (int64_t f = 0; f < filters.count; ++f) {
    const IntegerRange results = filters.results(f, filters.accumulator_range(f, {&inputs, 1}));
    if (results.min != results.max || std::abs(results.min) > 1 << 16) continue;
    std::fill_n(filters.weights.begin() + f * filters.depth, filters.depth, 0);
    filters.biases[f] = 8 * (results.min - filters.zero_point);
    filters.rescale.multipliers[f] = Multiplier::exactly(0.125F);
  }
}

GemmKernel prepare_gemm(EmitContext& context, const Filters& filters) {
  const Type& x = context.type(0);
  const int64_t largest_input = ops::largest_magnitude(stored_range(x.dtype));
  const IntegerRange inputs = centered_stored_range(x);

  const DType y = context.result_element();
  const Rounding rounding = filters.rescale.rounding;
  bool is_narrow = bytes_of(x.dtype) == 1;
  bool is_quick = bytes_of(y) == 1 && (rounding == Rounding::two_step || rounding == Rounding::float32);
  std::vector<int64_t> biases = filters.biases;
  for (int64_t f = 0; f < filters.count; ++f) {
    const ops::WeightTotals totals = filters.totals(f);
    biases[f] -= x.quantization.zero_point() * totals.all;
    const int64_t reach = ops::accumulator_range(totals, {-largest_input, largest_input}).max;
    const int64_t largest = ops::largest_magnitude(filters.accumulator_range(f, {&inputs, 1}));
    is_narrow = is_narrow && std::max({reach, std::abs(biases[f]), largest}) <= INT32_MAX;
    is_quick =
        is_quick && (rounding == Rounding::float32 || rescales_quickly(largest, filters.rescale.at(f)));
  }
  const DType accumulator = is_narrow ? DType::i32 : DType::i64;
  const std::string rule = !is_narrow || !is_quick         ? tag(rounding)
                           : rounding == Rounding::float32 ? "quickfloat"
                                                           : "quick";

  const StoredWeights weights = store_weights(context, "", filters);
  return {rq::format("{}_{}_{}_{}_{}", tag(x.dtype), weights.format, tag(accumulator), rule, tag(y)),
          {weights.filters, weights.weights, context.array("biases", accumulator, biases),
           context.multipliers("multipliers", filters.rescale)},
          accumulator,
          is_narrow && weights.bits != 0
              ? rq::format("indexed_{}_{}_i32_{}_{}", tag(x.dtype), weights.bits, rule, tag(y))
              : ""};
}

// The costs below count instructions of the DSP kernels. They ignore the format of the weights, so that a
// compressed model gets the same tiles and the same arena as the original.

void emit_tiled_conv(EmitContext& context, const Filters& filters, const ImageGeometry& window,
                     int64_t groups) {
  constexpr int64_t most_scratch = 1 << 15;
  constexpr int64_t largest_tile = 128;
  if (context.architecture().emit_conv(context, filters, window, groups)) return;
  GemmKernel gemm = prepare_gemm(context, filters);
  const int64_t depth = round_up(filters.depth, 4);
  const int64_t pixel_bytes = 2 * bytes_of(gemm.accumulator) + depth * bytes_of(context.dtype(0));
  const int64_t cost_of_tile = filters.count * (depth * 7 / 4 + 70);
  const int64_t cost_of_pixel = filters.count * (depth + 16) + depth;
  const int64_t pixels = window.output_pixels();
  std::vector<EmitContext::Tiling> tilings;
  for (int64_t tile = 2;
       tile == 2 || (tile <= pixels + 1 && tile <= largest_tile && tile * pixel_bytes <= most_scratch);
       tile += 2) {
    tilings.push_back({tile, 4 * depth + tile * pixel_bytes,
                       window.batches * (ceil_div(pixels, tile) * cost_of_tile + pixels * cost_of_pixel)});
  }
  gemm.constants.insert(gemm.constants.begin(), window.record(context));
  window.call(context, "rq_conv_" + gemm.variant, gemm.constants,
              {context.tiled_scratch(gemm.accumulator, tilings), "tile"},
              groups == 1 ? ImageGeometry::Order::by_pixel : ImageGeometry::Order::any, cost_of_tile);
}

bool is_one_window(const ImageGeometry& window) {
  const auto covers_input = [](const ops::WindowAxis& axis) {
    return axis.output == 1 && axis.kernel == axis.input && axis.before == 0 && axis.dilation == 1;
  };
  return covers_input(window.rows) && covers_input(window.columns);
}

/// Calls a kernel that takes a whole vector or image at a time, of `length` elements.
void call_for_each_vector(EmitContext& context, const std::string& kernel, const GemmKernel& gemm,
                          int64_t length, int64_t filters) {
  write_loops(context, {context.result_type().element_count() / filters}, [&](const Position& row) {
    context.call(kernel, gemm.constants,
                 {row.address(context.operand(0), {length}), row.address(context.result(), {filters})});
  });
}

void emit_depthwise(EmitContext& context, const Filters& filters, const ImageGeometry& window) {
  if (context.architecture().emit_depthwise(context, filters, window)) return;
  GemmKernel gemm = prepare_gemm(context, filters);
  if (is_one_window(window)) {
    call_for_each_vector(context, "rq_depthwise_whole_" + gemm.variant, gemm, filters.count * filters.depth,
                         filters.count);
    if (window.batches == 1 && bytes_of(context.dtype(0)) == bytes_of(context.result_element()))
      context.may_overlap(0);
    context.set_cost(window.batches * filters.count * (4 * filters.depth + 40));
    return;
  }
  const int64_t quads = ceil_div(filters.count, 4);
  const int64_t width = (window.columns.output - 1) * window.columns.stride + window.columns.reach();
  const int64_t cost_of_tile = quads * (24 * filters.depth + 200);
  const int64_t cost_of_sums = quads * window.output_pixels() * (7 * filters.depth + 50);
  std::vector<EmitContext::Tiling> tilings;
  for (int64_t tile = 1; tile <= std::min<int64_t>(window.rows.output, 64); ++tile) {
    const int64_t height = (tile - 1) * window.rows.stride + window.rows.reach();
    const int64_t cost_of_cells = quads * height * (8 * width + 30);
    tilings.push_back(
        {tile,
         4 * tile * window.columns.output * bytes_of(gemm.accumulator) + 8 * (filters.depth + height * width),
         window.batches *
             (ceil_div(window.rows.output, tile) * (cost_of_tile + cost_of_cells) + cost_of_sums)});
  }
  gemm.constants.insert(gemm.constants.begin(), window.record(context));
  window.call(context, "rq_depthwise_" + gemm.variant, gemm.constants,
              {context.tiled_scratch(gemm.accumulator, tilings), "tile"}, ImageGeometry::Order::by_channel,
              cost_of_tile);
}

void emit_dense(EmitContext& context, const Filters& filters, int64_t vectors) {
  if (context.architecture().emit_dense(context, filters, vectors)) return;
  const GemmKernel gemm = prepare_gemm(context, filters);
  call_for_each_vector(context,
                       "rq_dense_" + (gemm.indexed_variant.empty() ? gemm.variant : gemm.indexed_variant),
                       gemm, filters.depth, filters.count);
  context.set_cost(vectors * filters.count * (filters.depth * 3 / 2 + 40));
}

/// The plain kernel takes 3-D convolutions. It also takes the form that SVDF becomes, a single pixel with one
/// filter per group, where copying patches would cost more than it saves.
bool is_left_to_plain_conv(const EmitContext& context, const ops::Conv& conv) {
  const Extents x = context.extents(0);
  const bool is_one_pixel = x.product() == x.back() && context.result_type().element_count() == conv.groups;
  return x.size() > 4 || (is_one_pixel && conv.groups > 1 && !context.keeps_compressed());
}

bool emit_gemm(EmitContext& context) {
  // Fewer vectors than this do not repay unpacking the weights.
  constexpr int64_t least_tiled = 6;
  std::optional<Filters> filters = Filters::of(context.graph(), context.node());
  if (!filters) return false;
  const auto* conv = context.node().op.as<ops::Conv>();
  if (conv != nullptr && is_left_to_plain_conv(context, *conv)) return false;
  simplify_constant_filters(*filters, centered_stored_range(context.type(0)));
  const int64_t vectors = context.result_type().element_count() / filters->count;
  if (conv == nullptr) {
    vectors < least_tiled ? emit_dense(context, *filters, vectors)
                          : emit_tiled_conv(context, *filters, {vectors, filters->depth}, 1);
    return true;
  }
  const Extents weights = context.extents(ops::gemm::weights);
  const ImageGeometry window(context, conv->window, weights.slice(1, weights.size() - 1));
  if (conv->groups == 1 && is_one_window(window)) {
    emit_dense(context, *filters, vectors);
  } else if (conv->groups > 1 && conv->groups == window.channels && conv->groups == filters->count &&
             context.dtype(0) != DType::u16) {
    emit_depthwise(context, *filters, window);
  } else {
    emit_tiled_conv(context, *filters, window, conv->groups);
  }
  return true;
}

}  // namespace

void register_gemm(EmitterTable& table) { table.add<ops::Conv, ops::MatMul>(emit_gemm); }

}  // namespace rq::c
