// Keeping a model's own memory plan true while compression adds and removes tensors.
#pragma once

#include "formats/tflite/writer/document/document.h"

namespace rq::tflite {

/// For each subgraph, and each tensor that it had: the index that it has now, or -1 if it is gone.
using TensorMoves = std::vector<std::vector<int32_t>>;

/// The metadata entry OfflineMemoryAllocation has an offset for every tensor, and TFLite Micro refuses one of
/// another length. New tensors are left to its planner. Fails on a plan that did not fit the model before.
void update_offline_plan(Document& document, const TensorMoves& moves);

}  // namespace rq::tflite
