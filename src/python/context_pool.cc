#include "python/context_pool.h"

#include <nanobind/nanobind.h>
#include <pthread.h>

namespace rq::python {
namespace {

/// How many forks lie between this process and the one that first asked.
unsigned fork_count() {
  static unsigned count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

}  // namespace

void ContextPool::Return::operator()(SignatureContexts* contexts) const {
  if (has_state) {
    pool->borrower_ = {};
    return pool->turn_->unlock();
  }
  pool->idle_.emplace_back(contexts);
}

ContextPool::ContextPool() : forks_seen_(fork_count()) {}

ContextPool::~ContextPool() {
  if (forks_seen_ != fork_count()) abandon();
}

ContextPool::Loan ContextPool::borrow(bool has_state) {
  if (forks_seen_ != fork_count()) {
    abandon();
    stateful_ = std::make_unique<SignatureContexts>();
    turn_ = std::make_unique<std::mutex>();
    borrower_ = {};
    forks_seen_ = fork_count();
  }
  if (has_state) {
    require(borrower_ != std::this_thread::get_id(),
            "the model is running on this thread, so a signal handler cannot use it");
    if (!turn_->try_lock()) {
      // The borrower needs the GIL to give the contexts back.
      const nanobind::gil_scoped_release released;
      turn_->lock();
    }
    borrower_ = std::this_thread::get_id();
    return {stateful_.get(), Return{this, true}};
  }
  if (idle_.empty()) idle_.push_back(std::make_unique<SignatureContexts>());
  Loan loan(idle_.back().release(), Return{this, false});
  idle_.pop_back();
  return loan;
}

/// A forked child inherits contexts without their worker threads. Running or destroying one would wait for
/// those threads for ever, so they are leaked, as is a lock that another thread may have held.
void ContextPool::abandon() {
  for (std::unique_ptr<SignatureContexts>& contexts : idle_) std::ignore = contexts.release();
  idle_.clear();
  std::ignore = stateful_.release();
  std::ignore = turn_.release();
}

}  // namespace rq::python
