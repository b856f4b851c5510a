// The places in the arena that a model may prescribe for its tensors, in the metadata entry
// OfflineMemoryAllocation. It has an offset for every tensor, and TFLite Micro refuses one of another length.
#pragma once

#include "formats/tflite/writer/document/document.h"

namespace rq::tflite {

/// For each subgraph, and each tensor that it had: the index that it has now, or -1 if it is gone.
using TensorMoves = std::vector<std::vector<int32_t>>;

/// Leaves new tensors to TFLite Micro's planner. Fails on a plan that did not fit the model before.
void update_memory_plan(Document& document, const TensorMoves& moves);

/// Returns whether there was one.
bool drop_memory_plan(Document& document);

}  // namespace rq::tflite
