#pragma once

#include <string_view>

namespace rq {

/// How a JPEG or PNG file says that its picture is stored, from 1 (upright) to 8. As in a viewer, missing or
/// damaged metadata means upright.
int exif_orientation(std::string_view file);

}  // namespace rq
