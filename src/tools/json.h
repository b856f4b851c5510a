// Reports for programs to read. Scripts depend on these keys, so they are only ever added to.
#pragma once

#include <string>

#include "tools/bench.h"
#include "tools/inspect.h"

namespace rq {

std::string to_json(const Benchmark& benchmark);
std::string to_json(const Inspection& inspection);

}  // namespace rq
