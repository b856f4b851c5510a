#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/context.h"

namespace rq::python {

/// Lends each calling thread a context of its own, so it grows to the number of runs that overlap. The GIL is
/// its lock: hold it to borrow and to return. A model with state has one context, and its callers take turns.
class ContextPool {
 public:
  struct Return {
    ContextPool* pool;
    void operator()(Context* context) const;
  };
  using Loan = std::unique_ptr<Context, Return>;

  explicit ContextPool(std::shared_ptr<const Model> model);
  ContextPool(const ContextPool&) = delete;
  ContextPool& operator=(const ContextPool&) = delete;
  ~ContextPool();

  const Model& model() const { return *model_; }
  Loan borrow();
  /// Waits for a run that is under way, if the model has state.
  void reset();

 private:
  void abandon_after_fork();

  std::shared_ptr<const Model> model_;
  std::vector<std::unique_ptr<Context>> idle_;
  /// Held for the length of a loan. Null for a model without state.
  std::unique_ptr<std::mutex> turn_;
  unsigned forks_seen_;
};

}  // namespace rq::python
