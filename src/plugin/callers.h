// What the runs of one session need, kept from each run for the next.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/context.h"

namespace rq::plugin {

/// For one run at a time. The partitions run one after another, so they share the threads.
struct Caller {
  Context& context_for(const std::shared_ptr<const Model>& model) {
    if (!threads) threads = std::make_shared<ThreadPool>(model->options().threads);
    return contexts.try_emplace(model.get(), model, threads).first->second;
  }

  std::shared_ptr<ThreadPool> threads;
  std::map<const Model*, Context> contexts;
  std::vector<Input> inputs;
  std::vector<void*> outputs;
};

/// It grows to the number of runs that overlap.
class Callers {
 public:
  std::unique_ptr<Caller> take() {
    const std::lock_guard held(lock_);
    if (idle_.empty()) return std::make_unique<Caller>();
    std::unique_ptr<Caller> caller = std::move(idle_.back());
    idle_.pop_back();
    return caller;
  }

  void give_back(std::unique_ptr<Caller> caller) {
    const std::lock_guard held(lock_);
    idle_.push_back(std::move(caller));
  }

 private:
  std::mutex lock_;
  std::vector<std::unique_ptr<Caller>> idle_;
};

}  // namespace rq::plugin
