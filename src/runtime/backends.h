// The back ends, by the names that users give them.
#pragma once

#include <memory>

#include "backends/backend.h"
#include "base/warnings.h"
#include "runtime/options.h"

namespace rq {

bool is_backend(std::string_view name);

/// `options.threads` must already be resolved, not 0. `warnings` must outlive the back end.
std::unique_ptr<Backend> make_backend(const Options& options, Warnings& warnings);

}  // namespace rq
