#include "python/context_pool.h"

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

ContextPool::ContextPool(std::shared_ptr<const Model> model)
    : model_(std::move(model)), forks_seen_(fork_count()) {}

ContextPool::~ContextPool() { abandon_after_fork(); }

ContextPool::Loan ContextPool::borrow() {
  abandon_after_fork();
  if (idle_.empty()) idle_.push_back(std::make_unique<Context>(model_));
  Loan loan(idle_.back().release(), Return{this});
  idle_.pop_back();
  return loan;
}

void ContextPool::reset() {
  for (const std::unique_ptr<Context>& context : idle_) context->reset();
}

/// A forked child inherits contexts without their worker threads. Running or destroying one would wait for
/// those threads for ever, so they are leaked.
void ContextPool::abandon_after_fork() {
  if (forks_seen_ == fork_count()) return;
  forks_seen_ = fork_count();
  for (std::unique_ptr<Context>& context : idle_) std::ignore = context.release();
  idle_.clear();
}

}  // namespace rq::python
