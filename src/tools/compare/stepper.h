// Running the baseline a node at a time, so that any of its tensors can be replaced on the way.
#pragma once

#include <optional>

#include "runtime/context.h"

namespace rq::comparing {

/// A table by `index_of`. Constants are left empty.
using Tensors = std::vector<std::optional<Tensor>>;

/// Each node is compiled when it is first run, as a model of its own.
class Stepper {
 public:
  /// Null where there is no value.
  using Read = FunctionRef<const Tensor*(ValueId)>;
  using Write = FunctionRef<void(ValueId, Tensor)>;

  /// `graph` is normalized, and outlives this.
  Stepper(const Graph& graph, std::string backend);
  ~Stepper();

  const Graph& graph() const { return graph_; }

  /// Every tensor of a plain run.
  Tensors run_all(std::span<const Tensor> inputs);

  /// Runs a node on operands that may have been replaced. If they are those of `plain`, it repeats its
  /// results from there. It writes nothing if an operand is missing or the node refuses it, as it may an
  /// index.
  void rerun(NodeId id, const Tensors& plain, Read read, Write write);

 private:
  struct Step;
  Step& step_for(NodeId id);

  const Graph& graph_;
  Options options_;
  std::vector<std::unique_ptr<Step>> steps_;
};

/// With the quantization of `declared`.
Tensor typed_as(const Type& declared, const Tensor& tensor);
/// Whether two tensors of one encoding have the same shape and bytes.
bool same_data(const Tensor& a, const Tensor& b);

}  // namespace rq::comparing
