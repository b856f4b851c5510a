// NumPy's archives: zip files of .npy files, stored or deflated.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ir/tensor.h"

namespace rq {

bool is_zip(const Bytes& bytes);

/// Each array with its key, in the archive's order.
std::vector<std::pair<std::string, Tensor>> read_npz(const Bytes& bytes);

}  // namespace rq
