// NNAPI's rules at one feature level. They need neither Android nor the library.
#pragma once

#include <memory>

#include "backends/nnapi/blueprint.h"
#include "backends/settings.h"
#include "plan/target.h"

namespace rq::nnapi {

class LevelTarget : public Target {
 public:
  explicit LevelTarget(Level level) : level_(level) {}

  Level level() const { return level_; }

  std::string name() const override;
  std::string backend() const override { return "nnapi"; }
  void prepare(Graph& graph) const override;
  Verdict judge(const Graph& graph, const Node& node) const override;
  /// The verdict if the node is to run in NNAPI itself, even at an edge.
  Verdict judge_inside(const Graph& graph, const Node& node) const;
  std::vector<Repair> repairs() const override;
  int64_t min_partition_macs() const override { return 1'000'000; }
  std::vector<std::string> unchecked_rules() const override;

 protected:
  /// Sees the translation of each node that the level allows.
  virtual Verdict judge_translation(const Blueprint& /*alone*/) const { return {}; }

 private:
  Level level_;
};

/// `level` is what follows the colon in "nnapi:30".
std::unique_ptr<Target> make_target(std::string_view level, const Settings& settings);

}  // namespace rq::nnapi
