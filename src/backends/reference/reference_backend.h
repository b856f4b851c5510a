#pragma once

#include <memory>

#include "backends/backend.h"

namespace rq {

/// Evaluates the normalized graph by the operators' definitions, with no rewrite, no thread and no arena.
/// It shares no optimization with the other back ends, so it is what they are tested against.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace rq
