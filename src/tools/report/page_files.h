// Making one file of those under page/, which the build embeds.
#pragma once

#include <string>

#include "tools/text/json.h"

namespace rq::report {

/// report.html, with each `{{NAME}}` replaced by the file of that name, and `{{data}}` by this.
std::string page_with(const Json& data);

}  // namespace rq::report
