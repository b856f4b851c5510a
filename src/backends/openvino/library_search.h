// Where OpenVINO's C library is.
//
// Loading a library runs its code. So the search looks only where the user or the system installs programs,
// and never where a model was put: not in the working directory, not beside the model, and not along a
// relative entry of PATH. It starts no program either.
#pragma once

#include <string>

namespace rq::openvino {

/// An absolute path. `chosen` is the user's file or folder, or empty; a choice that holds no library
/// is an error, not the start of a search. Fails with the way to install OpenVINO if there is none.
std::string find_library(const std::string& chosen);

}  // namespace rq::openvino
