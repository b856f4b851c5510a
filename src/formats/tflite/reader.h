// Reading a TFLite file. Safe on any bytes.
#pragma once

#include "formats/model_file.h"

namespace rq {

/// Whether the bytes carry TFLite's file identifier. They may still be damaged.
bool is_tflite(const Bytes& bytes);

/// Every type in the graph is static and every node carries its finished arithmetic. Weights stay in `bytes`.
ModelFile read_tflite(const Bytes& bytes);

}  // namespace rq
