#pragma once

#include <memory>
#include <vector>

#include "runtime/context.h"

namespace rq::python {

/// Lends each calling thread a context of its own, so it grows to the number of runs that overlap. The GIL is
/// its lock: hold it to borrow and to return.
class ContextPool {
 public:
  struct Return {
    ContextPool* pool;
    void operator()(Context* context) const { pool->idle_.emplace_back(context); }
  };
  using Loan = std::unique_ptr<Context, Return>;

  explicit ContextPool(std::shared_ptr<const Model> model);
  ContextPool(const ContextPool&) = delete;
  ContextPool& operator=(const ContextPool&) = delete;
  ~ContextPool();

  const Model& model() const { return *model_; }
  Loan borrow();
  /// Resets the contexts that are not on loan.
  void reset();

 private:
  void abandon_after_fork();

  std::shared_ptr<const Model> model_;
  std::vector<std::unique_ptr<Context>> idle_;
  unsigned forks_seen_;
};

}  // namespace rq::python
