#pragma once

#include "data/picture.h"
#include "tools/inputs/input_options.h"

namespace rq {

/// The picture in the size, channels, layout and encoding of `type`. Where the size is open it stays as it
/// is. `steps` gains a phrase for each thing that was done.
Converted fit_picture(const PictureFile& file, const Type& type, const InputOptions& options,
                      std::vector<std::string>& steps);

}  // namespace rq
