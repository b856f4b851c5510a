// The weights and the bias of a product, in the forms that NNAPI takes.
#pragma once

#include "backends/nnapi/writer.h"

namespace rq::nnapi {

struct FilterForm {
  /// The node's weights are taken in this shape, and then their axes in this order.
  Extents extents;
  Axes order;
  /// Of the result.
  int channel_axis = 0;
  /// Per-channel scales are on axis 0 of the node's weights.
  bool takes_channel_scales = true;
};

/// The operands x, filter and bias, for the node's product. Refuses what NNAPI would compute otherwise.
std::vector<Index> product_operands(Writer& w, Index x, const FilterForm& form, const ops::Rescale& rescale);

/// Refuses an integer product that has no scales to work with.
void need_static_parameters(const Writer& w, const ops::Rescale& rescale);

/// The same elements, of any type, with their axes in this order.
Bytes transposed_bytes(const Bytes& bytes, Element element, const Extents& extents, const Axes& order);

}  // namespace rq::nnapi
