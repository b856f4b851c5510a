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

std::unique_ptr<std::mutex> turn_for(const Model& model) {
  return model.states().empty() ? nullptr : std::make_unique<std::mutex>();
}

}  // namespace

void ContextPool::Return::operator()(Context* context) const {
  pool->idle_.emplace_back(context);
  if (pool->turn_) pool->turn_->unlock();
}

ContextPool::ContextPool(std::shared_ptr<const Model> model)
    : model_(std::move(model)), turn_(turn_for(*model_)), forks_seen_(fork_count()) {}

ContextPool::~ContextPool() { abandon_after_fork(); }

ContextPool::Loan ContextPool::borrow() {
  abandon_after_fork();
  std::unique_lock<std::mutex> turn =
      turn_ ? std::unique_lock(*turn_, std::try_to_lock) : std::unique_lock<std::mutex>();
  if (turn_ && !turn) {
    // The borrower needs the GIL to give the context back.
    const nanobind::gil_scoped_release released;
    turn.lock();
  }
  if (idle_.empty()) idle_.push_back(std::make_unique<Context>(model_));
  turn.release();
  Loan loan(idle_.back().release(), Return{this});
  idle_.pop_back();
  return loan;
}

void ContextPool::reset() {
  if (turn_) borrow()->reset();
}

/// A forked child inherits contexts without their worker threads. Running or destroying one would wait for
/// those threads for ever, so they are leaked, as is a lock that another thread may have held.
void ContextPool::abandon_after_fork() {
  if (forks_seen_ == fork_count()) return;
  forks_seen_ = fork_count();
  for (std::unique_ptr<Context>& context : idle_) std::ignore = context.release();
  idle_.clear();
  std::ignore = turn_.release();
  turn_ = turn_for(*model_);
}

}  // namespace rq::python
