// Timing a model.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/context.h"
#include "tools/text/backend_in_use.h"
#include "tools/text/table.h"

namespace rq {

struct BenchOptions {
  /// 0 runs for about a second, and at least five times.
  int64_t runs = 0;
  bool profile = false;
};

struct Benchmark {
  BackendInUse backend;
  int threads = 1;
  int64_t arena_bytes = 0;
  /// The seconds that each run took, shortest first.
  std::vector<double> seconds{};
  bool is_profile = false;
  /// With each step's median time. Only for a profile.
  std::vector<StepTime> steps{};

  /// 0 is the shortest run, 0.5 the median and 1 the longest.
  double milliseconds(double quantile) const;
};

/// Runs after a warm-up, and calls `progress` with the share of the work that is done.
Benchmark bench(Context& context, std::span<const Tensor> inputs, const BenchOptions& options,
                FunctionRef<void(double)> progress);

std::string to_text(const Benchmark& benchmark, Style style);
nlohmann::ordered_json to_json(const Benchmark& benchmark);

}  // namespace rq
