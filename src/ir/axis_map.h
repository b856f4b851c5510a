// How the axes of a result follow those of the operands.
//
// Layout changes, cutting a batch and bands of rows all ask the same question: if I permute or cut this axis
// of the result, what must I do to each operand? An operator answers it once, here. For a convolution of
// x [N, H, W, C], whose result is [N, H', W', O], the axes of x are
//
//   same(0)  window(1)  window(2)  whole
//
// So a batch can be cut anywhere, a band of rows needs a few more rows of x, and channels cannot be cut.
#pragma once

#include <vector>

#include "base/enum_names.h"
#include "ir/shape.h"

namespace rq {

class Relation;

namespace ops {

/// Where the channel axis is. Axis 0 is the batch, and the others are spatial.
enum class Layout : uint8_t { channels_last, channels_first };
constexpr auto names_of(Layout /*tag*/) { return enum_names("channels_last", "channels_first"); }

constexpr int channel_axis(Layout layout, int rank) { return layout == Layout::channels_last ? rank - 1 : 1; }
constexpr int first_spatial_axis(Layout layout) { return layout == Layout::channels_last ? 1 : 2; }

}  // namespace ops

/// Whether an operator can work on its operands with their axes in another order.
enum class Permutes : uint8_t {
  no,
  /// It then meets floats in another order, which can change the last bit of a sum or the sign of a zero.
  nearly,
  exactly,
  /// Exactly, but kernels and other runtimes take the node only on an image in one of the two layouts.
  between_layouts,
};

/// For the `permute` of an operator that names one axis.
inline Permutes permute_axis(int64_t& axis, const Axes& order) {
  axis = order[normalize_axis(axis, order.size())];
  return Permutes::exactly;
}

/// The same for a list of axes, in which an empty one stands for the first `count`.
inline Permutes permute_axes(Axes& axes, const Axes& order, int count) {
  axes = order.permuted(axes.empty() ? Axes::iota(count) : normalize_axes(axes, order.size()));
  return Permutes::exactly;
}

/// What the result needs of one axis of one operand.
struct AxisUse {
  enum class Kind : uint8_t {
    /// Any element of the result may read all of it, as where it is summed over, sorted or indexed.
    whole,
    /// Position i of the result's axis reads position i alone, and the operator does not mind the extent.
    same,
    /// Its extent is 1, and every position of the result's axis reads that one.
    broadcast,
    /// Position i of the result's axis reads `reach` positions from i * stride - before on.
    window,
  };

  static AxisUse same(int axis) { return {Kind::same, axis}; }

  Kind kind = Kind::whole;
  /// The result's axis that it follows, unless it is `whole`.
  int axis = -1;
  int64_t stride = 1;
  int64_t reach = 1;
  int64_t before = 0;

  bool operator==(const AxisUse&) const = default;
};

/// An `AxisUse` for each axis of each operand. It describes the first result, and any other of the same rank.
/// Every use starts as `whole`, which is always safe.
class AxisMap {
 public:
  explicit AxisMap(const Relation& relation);

  /// Empty for an omitted operand.
  const std::vector<AxisUse>& operator[](size_t operand) const { return uses_[operand]; }
  std::vector<AxisUse>& operator[](size_t operand) { return uses_[operand]; }

  /// The operand's axes are the result's, apart from those listed.
  AxisMap& same_but(size_t operand, const Axes& whole);
  /// The same, apart from `axis` and, if `through_last`, all later ones.
  AxisMap& same_but_for_softmax(size_t operand, int64_t axis, bool through_last);
  /// The same for a result from which those axes are dropped.
  AxisMap& dropping(size_t operand, const Axes& dropped);
  /// NumPy's broadcasting, from the back. It leaves the last `skipped` axes of both aside.
  AxisMap& broadcast(const Relation& relation, size_t operand, int skipped = 0);

  /// Whether an element of the result needs only the same element of operand 0, and no position in any other.
  bool maps_first_operand(const Relation& relation) const;

 private:
  std::vector<std::vector<AxisUse>> uses_;
};

}  // namespace rq
