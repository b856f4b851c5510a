#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/signature_contexts.h"

namespace rq::python {

/// Lends each calling thread contexts of its own, so it grows to the number of runs that overlap. The GIL is
/// its lock: hold it to borrow and to return. The signatures that have state all run on one set of contexts,
/// and their callers take turns.
class ContextPool {
 public:
  struct Return {
    ContextPool* pool;
    bool has_state;
    void operator()(SignatureContexts* contexts) const;
  };
  using Loan = std::unique_ptr<SignatureContexts, Return>;

  ContextPool();
  ContextPool(const ContextPool&) = delete;
  ContextPool& operator=(const ContextPool&) = delete;
  ~ContextPool();

  Loan borrow(bool has_state);
  /// Waits for a run with state that is under way.
  void reset() { (*borrow(true)).reset(); }

 private:
  void abandon();

  std::vector<std::unique_ptr<SignatureContexts>> idle_;
  std::unique_ptr<SignatureContexts> stateful_ = std::make_unique<SignatureContexts>();
  /// Held for the length of a loan of `stateful_`.
  std::unique_ptr<std::mutex> turn_ = std::make_unique<std::mutex>();
  std::thread::id borrower_;
  unsigned forks_seen_;
};

}  // namespace rq::python
