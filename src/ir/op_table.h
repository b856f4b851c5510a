// Dispatch by operator: how a back end or a writer finds its code for a node.
//
// Each source file adds its own entries, in a function whose name starts with `register_`:
//
//   void register_pools(KernelTable& table) { table.add<ops::MaxPool>(max_pool_kernel); }
//
// The build finds those functions by the type of their parameter, and writes a `register_all` that calls them
// (cmake/registry.cmake). So there is no list to keep, and no static initializer.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/op.h"

namespace rq {

/// Among an operator's entries the special come before the general. Equals keep the order of their file.
enum class Priority : uint8_t { special, normal, general };

template <class Function>
class OpTable {
 public:
  struct Entry : std::function<Function> {
    Priority priority;
  };

  explicit OpTable(void (*fill)(OpTable&)) { fill(*this); }

  template <Operator... Ts>
  void add(Function* function, Priority priority = Priority::normal) {
    static_assert(sizeof...(Ts) > 0, "name the operators, or take one as the second parameter");
    (insert(Ts::signature, {function, priority}), ...);
  }

  /// For a function that also takes its operator, which the context's `node()` holds.
  template <Operator T, class Result, class Context>
  void add(Result (*function)(Context&, const T&), Priority priority = Priority::normal) {
    const auto call = [function](Context& context) {
      return function(context, *context.node().op.template as<T>());
    };
    insert(T::signature, {call, priority});
  }

  std::span<const Entry> operator[](const Op& op) const {
    const auto found = entries_.find(&op.signature());
    return found == entries_.end() ? std::span<const Entry>() : found->second;
  }

 private:
  void insert(const Signature& signature, Entry entry) {
    std::vector<Entry>& list = entries_[&signature];
    list.insert(std::ranges::upper_bound(list, entry.priority, {}, &Entry::priority), std::move(entry));
  }

  std::unordered_map<const Signature*, std::vector<Entry>> entries_;
};

}  // namespace rq
