// A back end that takes some nodes and leaves the rest to `cpu`. offload/ partitions the graph for it.
#pragma once

#include "backends/backend.h"
#include "backends/settings.h"
#include "base/warnings.h"
#include "plan/target.h"

namespace rq {

struct AcceleratorOptions {
  /// What follows the colon in "openvino:NPU". Empty for the default.
  std::string device;
  int threads = 1;
  Settings settings;
  /// Outlives the accelerator and all that it compiles.
  Warnings* warnings = nullptr;
};

/// One object serves one model, and one thread at a time calls it.
class Accelerator {
 public:
  virtual ~Accelerator() = default;
  /// For people: "openvino (CPU, 2026.1)".
  virtual std::string description() const = 0;
  /// The rules of the real device, which it may ask.
  virtual const Target& target() const = 0;
  /// Takes a tidy region of accepted nodes. Its inputs are distinct and used, and its outputs are distinct
  /// results of its nodes. The names of both are unique.
  virtual std::unique_ptr<Executable> compile(const Graph& region) = 0;
  /// Whether the user lets a region that fails to compile run on `cpu`.
  virtual bool falls_back_after_failure() const { return false; }
};

}  // namespace rq
