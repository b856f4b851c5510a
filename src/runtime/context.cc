#include "runtime/context.h"

#include <utility>

#include "runtime/carried_state.h"
#include "runtime/kv_cache.h"
#include "runtime/staged_graph.h"

namespace rq {

struct Context::Parts {
  struct Shared {
    explicit Shared(std::shared_ptr<ThreadPool> pool) : threads(std::move(pool)) {}
    std::shared_ptr<ThreadPool> threads;
    StateStore state;
    CacheStore cache;
  };

  Parts(std::shared_ptr<const Model> of, std::shared_ptr<Shared> with)
      : model(std::move(of)), shared(std::move(with)) {}

  void bind(std::span<const Input> callers) {
    const std::span<const Input> inputs = cache.graph_inputs(state.after(callers));
    if (!checked || !checked->fits(inputs)) choose_runner(inputs);
    workspace.arena_needed = workspace.iterations = 0;
    results = cache.other_results(runner->bind(inputs));
    workspace.arena.trim_for(workspace.arena_needed);
  }

  void choose_runner(std::span<const Input> inputs) {
    std::shared_ptr<const StagedGraph> wanted = model->staged_for(inputs);
    // A stage checks only the inputs that it reads.
    if (!wanted->is_whole()) checked_inputs(wanted->graph(), inputs);
    if (wanted != staged) {
      runner = make_runner(*wanted, workspace);
      staged = std::move(wanted);
    }
    checked.emplace(inputs);
  }

  std::shared_ptr<const Model> model;
  std::shared_ptr<Shared> shared;
  CarriedState state{*model, shared->state};
  KvCache cache{model->cache(), shared->cache};
  Workspace workspace{shared->threads.get()};
  std::shared_ptr<const StagedGraph> staged;
  std::unique_ptr<Runner> runner;
  /// The shapes that `runner` was last chosen for.
  std::optional<PlanKey> checked;

  bool is_bound = false;
  std::span<const Type> results;
};

Context::Context(std::shared_ptr<const Model> model, std::shared_ptr<ThreadPool> threads) {
  if (!threads) threads = std::make_shared<ThreadPool>(model->options().threads);
  parts_ = std::make_unique<Parts>(std::move(model), std::make_shared<Parts::Shared>(std::move(threads)));
}

Context::Context(std::shared_ptr<const Model> model, Context& sibling)
    : parts_(std::make_unique<Parts>(std::move(model), sibling.parts_->shared)) {}

Context::~Context() = default;

const Model& Context::model() const { return *parts_->model; }

std::span<const Type> Context::bind(std::span<const Input> inputs) {
  parts_->is_bound = false;
  const std::vector<PortInfo>& ports = model().inputs();
  if (inputs.size() != ports.size()) {
    fail("expected {} ({}), found {}", counted(ports.size(), "input"),
         join(ports, ", ", [](const PortInfo& port) { return quote(port.name); }), inputs.size());
  }
  parts_->bind(inputs);
  parts_->is_bound = true;
  return parts_->results.first(model().outputs().size());
}

void Context::run(std::span<void* const> outputs) {
  require(std::exchange(parts_->is_bound, false), "no inputs are bound");
  const size_t expected = model().outputs().size();
  if (outputs.size() != expected)
    fail("expected {}, found {}", counted(expected, "output buffer"), outputs.size());
  parts_->runner->run(parts_->cache.graph_outputs(parts_->state.after(outputs)));
  parts_->cache.advance();
  parts_->state.advance();
}

std::vector<Tensor> Context::run(std::span<const Tensor> inputs) {
  std::vector<Input> described(inputs.size());
  std::transform(inputs.begin(), inputs.end(), described.begin(), Input::of);
  const std::span<const Type> types = bind(described);
  std::vector<Buffer> buffers;
  std::vector<void*> data;
  for (const Type& type : types) data.push_back(buffers.emplace_back(type.byte_count()).data());
  run(data);
  std::vector<Tensor> outputs;
  outputs.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) outputs.emplace_back(types[i], std::move(buffers[i]).freeze());
  return outputs;
}

std::vector<StepTime> Context::profile(std::span<const Tensor> inputs) {
  std::vector<StepTime> times;
  parts_->workspace.profile = &times;
  ++parts_->workspace.profile_number;
  const std::unique_ptr<Parts, void (*)(Parts*)> stop_profiling(
      parts_.get(), [](Parts* parts) { parts->workspace.profile = nullptr; });
  run(inputs);
  return times;
}

void Context::reset() {
  parts_->is_bound = false;
  parts_->state.reset();
  parts_->cache.reset();
}

int64_t Context::cached_tokens() const { return parts_->cache.tokens(); }

void Context::rewind(int64_t tokens) {
  parts_->cache.rewind(tokens);
  parts_->is_bound = false;
}

int64_t Context::arena_bytes() const { return parts_->workspace.arena_needed; }

}  // namespace rq
