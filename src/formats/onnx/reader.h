// Reading an ONNX file. Safe on any bytes.
#pragma once

#include "formats/model_file.h"

namespace rq {

/// ONNX has no magic number, so this only says that the bytes start as a model's would.
bool is_onnx(const Bytes& bytes);

/// The graph is literal: QuantizeLinear and DequantizeLinear stay nodes, and a QOperator node becomes the
/// equivalent group of them. Weights stay in `bytes`, or in the external files under `folder`.
ModelFile read_onnx(const Bytes& bytes, const std::optional<DataFolder>& folder,
                    Doubted doubted = Doubted::nothing);

}  // namespace rq
