// Finding the compressed tensors of a file, in either container.
#pragma once

#include <map>

#include "formats/tflite/compression/containers.h"
#include "formats/tflite/schema_generated.h"

namespace rq::tflite {

class File;

/// A result of DECODE counts as a constant like any other, so nothing is left for the operator to do.
using CompressedTensors = std::map<const schema::Tensor*, CompressedData>;

/// Those of every subgraph. An error names the tensor.
CompressedTensors find_compressed_tensors(File& file);

}  // namespace rq::tflite
