// The three softmaxes, over the last axis.
#include "ops/math/softmax.h"

#include "backends/cpu/steps/steps.h"
#include "ops/nn/fixed_point_softmax.h"
#include "ops/quant/table_softmax.h"

namespace rq::cpu {
namespace {

/// The length of the rows, if they lie together in memory.
template <class Softmax>
std::optional<int64_t> softmax_row_length(const Site& site) {
  const auto& op = site.op<Softmax>();
  const Extents extents = site.extents(0);
  const int axis = normalize_axis(op.axis, extents.size());
  const ops::AxisSplit split(extents, axis, op.through_last ? extents.size() : axis + 1);
  return split.inner == 1 ? std::optional(split.length) : std::nullopt;
}

Division softmax_rows(const Site& site, int64_t columns) {
  const int64_t count = site.result().element_count();
  return site.divide(count / columns, 3 * static_cast<double>(count));
}

}  // namespace

std::optional<Step> float_softmax_step(const Site& site) {
  const auto& op = site.op<ops::Softmax>();
  const std::optional<int64_t> length = softmax_row_length<ops::Softmax>(site);
  if (!length || site.element(0) != Element::f32 || op.logarithm) return std::nullopt;
  auto run = [kernels = &site.kernels(), columns = *length, rows = softmax_rows(site, *length),
              beta = op.beta](const StepCall& call) {
    call.divide(rows, [&](int64_t begin, int64_t end, uint8_t*) {
      kernels->float_softmax(call.in<float>() + begin * columns, end - begin, columns, beta,
                             call.out<float>() + begin * columns);
    });
  };
  return Step{.kernel = "float softmax", .run = std::move(run)};
}

std::optional<Step> table_softmax_step(const Site& site) {
  const auto& op = site.op<ops::TableSoftmax>();
  const std::optional<int64_t> length = softmax_row_length<ops::TableSoftmax>(site);
  if (!length || !site.maps(Element::u8, Element::u8)) return std::nullopt;
  const int64_t block = std::max<int64_t>(2048 / *length, 1);
  auto run = [kernels = &site.kernels(), block, rows = softmax_rows(site, *length),
              softmax = kernels::TableSoftmax{*length, nullptr, op.multiplier,
                                              byte_range(site.result(), op.clamp)}](const StepCall& call) {
    kernels::TableSoftmax job = softmax;
    job.table = call.in<int32_t>(1);
    call.divide(rows, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for (; begin < end; begin += block) {
        kernels->table_softmax(call.in() + begin * job.columns, std::min(block, end - begin), job,
                               reinterpret_cast<float*>(scratch), call.out() + begin * job.columns);
      }
    });
  };
  return Step{.kernel = "table softmax", .run = std::move(run), .scratch_bytes = 4 * block * *length};
}

std::optional<Step> fixed_point_softmax_step(const Site& site) {
  if (!site.maps(Element::u8, Element::u8)) return std::nullopt;
  const ops::FixedPointSoftmax::Row empty(site.op<ops::FixedPointSoftmax>(), Element::u8, Element::u8);
  std::vector<int32_t> weights(256);
  for (size_t distance = 0; distance < weights.size(); ++distance)
    weights[distance] = empty.weight(static_cast<int64_t>(distance));
  const int64_t columns = site.extents(0).back();
  auto run = [empty, weights = std::move(weights), columns,
              rows = softmax_rows(site, columns)](const StepCall& call) {
    call.divide(rows, [&](int64_t begin, int64_t end, uint8_t*) {
      for (int64_t at = begin * columns; at < end * columns; at += columns) {
        const std::span in(call.in() + at, static_cast<size_t>(columns));
        const uint8_t largest = *std::max_element(in.begin(), in.end());
        ops::FixedPointSoftmax::Row row = empty;
        for (const uint8_t x : in) row.add(weights[largest - x]);
        row.finish();
        std::transform(in.begin(), in.end(), call.out() + at, [&](uint8_t x) {
          return static_cast<uint8_t>(row.probability(weights[largest - x]));
        });
      }
    });
  };
  return Step{.kernel = "fixed-point softmax", .run = std::move(run)};
}

}  // namespace rq::cpu
