// Running a model.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "runtime/input.h"
#include "runtime/model.h"
#include "runtime/runner.h"

namespace rq {

/// Owns one arena, the model's state and the worker threads, and serves one calling thread at a time.
class Context {
 public:
  /// Contexts that never run at once may share `threads`, which must be as many as the model's options say.
  explicit Context(std::shared_ptr<const Model> model, std::shared_ptr<ThreadPool> threads = nullptr);
  /// For another signature of the model that `sibling` runs. The two share their state and their threads, so
  /// only one of them may be between `bind` and the end of `run`.
  Context(std::shared_ptr<const Model> model, Context& sibling);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Model& model() const;

  /// Checks the inputs, finds the plan for them and returns the static types of the outputs, which last until
  /// the next `bind`. The data must stay as it is until `run` returns. Where a shape depends on data, this
  /// already runs the part of the model that decides it. An arena that is far too large for them is freed.
  std::span<const Type> bind(std::span<const Input> inputs);
  /// Runs once on the bound inputs, into buffers of the sizes that `bind` gave. Neither call allocates when
  /// the shapes are those of the run before. The state advances only if the run succeeds.
  void run(std::span<void* const> outputs);

  /// Binds and runs, and returns the outputs as new tensors.
  std::vector<Tensor> run(std::span<const Tensor> inputs);
  /// One run, with each step timed.
  std::vector<StepTime> profile(std::span<const Tensor> inputs);

  /// Returns the state to its initial values and forgets the bound inputs, but keeps the arena and the plans.
  void reset();
  int64_t cached_tokens() const;
  /// Has the cache forget all but its first so many tokens, and forgets the bound inputs.
  void rewind(int64_t tokens);

  /// The arena size that the most recently bound inputs need.
  int64_t arena_bytes() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace rq
