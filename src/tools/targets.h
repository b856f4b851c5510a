// The targets of `explain` and `convert`, by the names that users give them.
#pragma once

#include <memory>
#include <string>

#include "backends/settings.h"
#include "plan/target.h"

namespace rq {

/// Needs neither the device nor its SDK.
std::unique_ptr<Target> make_target(const std::string& name, const Settings& settings = {});

}  // namespace rq
