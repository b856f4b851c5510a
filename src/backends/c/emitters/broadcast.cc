#include "backends/c/emitters/broadcast.h"

#include <algorithm>

namespace rq::c {
namespace {

struct BroadcastAxis {
  int64_t extent = 1;
  /// Of each operand, and last of the result.
  std::vector<int64_t> strides{};
};

/// From the innermost outwards, with neighbours merged where every operand allows it. There is at least one.
std::vector<BroadcastAxis> merged_axes(const Site& site, const std::vector<size_t>& operands) {
  const Extents extents = site.result_type().extents();
  std::vector<Extents> strides;
  strides.reserve(operands.size() + 1);
  for (const size_t operand : operands)
    strides.push_back(broadcast_strides(site.type(operand).extents(), extents));
  strides.push_back(strides_of(extents));
  std::vector<BroadcastAxis> axes;
  for (int axis = extents.size() - 1; axis >= 0; --axis) {
    if (extents[axis] == 1) continue;
    BroadcastAxis next{extents[axis]};
    bool continues = !axes.empty();
    for (size_t i = 0; i < strides.size(); ++i) {
      next.strides.push_back(strides[i][axis]);
      continues = continues && next.strides[i] == axes.back().strides[i] * axes.back().extent;
    }
    if (continues) {
      axes.back().extent *= next.extent;
    } else {
      axes.push_back(std::move(next));
    }
  }
  if (axes.empty()) axes.push_back({1, std::vector<int64_t>(strides.size(), 1)});
  return axes;
}

}  // namespace

void call_for_each_run(Site& site, const std::string& kernel, std::vector<Expression> before,
                       const std::vector<size_t>& operands) {
  const std::vector<BroadcastAxis> axes = merged_axes(site, operands);
  const auto advanced = [&](std::string pointer, size_t index) {
    for (size_t axis = axes.size() - 1; axis > 0; --axis) {
      const int64_t stride = axes[axis].strides[index];
      if (stride != 0)
        pointer += stride == 1 ? rq::format(" + i{}", axis) : rq::format(" + i{} * {}", axis, stride);
    }
    return pointer;
  };
  std::vector<Expression> arguments = std::move(before);
  std::vector<size_t> whole;
  for (size_t i = 0; i < operands.size(); ++i) {
    arguments.insert(arguments.end(), {advanced(site.operand(operands[i]), i), axes[0].strides[i]});
    if (site.type(operands[i]).element_count() == site.result_type().element_count())
      whole.push_back(operands[i]);
  }
  arguments.emplace_back(advanced(site.result(), operands.size()));
  if (axes.size() == 1) {
    arguments.emplace_back(site.elementwise(whole));
  } else {
    arguments.emplace_back(axes[0].extent);
    for (const size_t operand : whole) {
      if (site.type(operand).byte_count() >= site.result_type().byte_count()) site.may_overlap(operand);
    }
  }
  for (size_t axis = axes.size() - 1; axis > 0; --axis)
    site.line(rq::format("for (int32_t i{0} = 0; i{0} < {1}; ++i{0}) {{", axis, axes[axis].extent));
  site.call(kernel, arguments);
  for (size_t axis = 1; axis < axes.size(); ++axis) site.line("}");
}

}  // namespace rq::c
