// What a target would take of a model, and why not the rest.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "formats/model_file.h"
#include "plan/fit_to_target.h"
#include "plan/partition.h"
#include "runtime/options.h"
#include "tools/inspect/coverage.h"
#include "tools/text/table.h"

namespace rq {

struct Explanation {
  std::string target;
  /// What an offloaded partition runs on.
  std::string backend;
  /// Prepared and repaired. The ids below are its.
  Graph graph;
  Partitioning partitioning{};
  std::vector<MadeRepair> repairs{};
  /// The offloaded nodes that compute in float.
  std::vector<FloatOperator> float_operators{};
  /// Sentences: the rules that could not be checked, and what was assumed.
  std::vector<std::string> unchecked{};
  /// Of the multiply-adds; of the nodes, if there are none. In [0, 1].
  double offloaded_share = 0;
  std::string verdict{};
  /// Whether the model's own inputs have shapes that are neither given nor assumed.
  bool has_open_inputs = false;
};

/// Takes a normalized model.
Explanation explain(const ModelFile& model, const Target& target, std::optional<int64_t> min_partition_macs);

/// Of `options` it uses the signature, the shapes, the settings and the least size of a region.
Explanation explain(const std::string& path, const std::string& target, const Options& options,
                    FunctionRef<void(const std::string&)> warn);

std::string to_text(const MadeRepair& made, Style style);
nlohmann::ordered_json to_json(const MadeRepair& made);
std::string to_text(const Explanation& explanation, Style style);
nlohmann::ordered_json to_json(const Explanation& explanation);

}  // namespace rq
