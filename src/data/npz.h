// NumPy's archives: zip files of .npy files, stored or deflated.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "data/array_source.h"

namespace rq {

bool is_zip(const Bytes& bytes);

/// Each array with its key, in the archive's order. All checksums have been verified.
std::vector<std::pair<std::string, ArraySource>> read_npz(const Bytes& bytes);

}  // namespace rq
