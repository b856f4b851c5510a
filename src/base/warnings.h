// What the user should hear of, though the work goes on.
#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace rq {

/// Keeps each sentence once, in the order of arrival. Safe to use from several threads.
class Warnings {
 public:
  void add(std::string sentence) {
    const std::lock_guard held(lock_);
    if (seen_.insert(sentence).second) sentences_.push_back(std::move(sentence));
  }

  std::vector<std::string> all() const {
    const std::lock_guard held(lock_);
    return sentences_;
  }

 private:
  mutable std::mutex lock_;
  std::vector<std::string> sentences_;
  std::set<std::string> seen_;
};

}  // namespace rq
