#include "tools/run/bench.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"
#include "tools/text/json_output.h"

namespace rq {
namespace {

double seconds_taken(FunctionRef<void()> work) {
  Stopwatch stopwatch;
  work();
  return stopwatch.lap();
}

double quantile_of(const std::vector<double>& sorted, double quantile) {
  const double place = quantile * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], place - std::floor(place));
}

/// Runs as an embedding program would: into buffers that it keeps.
class RepeatedRun {
 public:
  RepeatedRun(Context& context, std::span<const Tensor> tensors) : context_(context) {
    for (const Tensor& tensor : tensors) inputs_.push_back(Input::of(tensor));
    const size_t count = context.model().outputs().size();
    buffers_.resize(count);
    outputs_.resize(count);
  }

  void operator()() {
    // An output's size may depend on the state.
    for (size_t i = 0; const Type& type : context_.bind(inputs_)) {
      const auto bytes = static_cast<size_t>(type.byte_count());
      if (outputs_[i] == nullptr || buffers_[i].size() < bytes)
        outputs_[i] = (buffers_[i] = Buffer(bytes)).data();
      ++i;
    }
    context_.run(outputs_);
  }

 private:
  Context& context_;
  std::vector<Input> inputs_;
  std::vector<Buffer> buffers_;
  std::vector<void*> outputs_;
};

std::vector<StepTime> median_steps(Context& context, std::span<const Tensor> inputs, int64_t runs,
                                   FunctionRef<void(double)> progress) {
  std::vector<StepTime> steps;
  std::vector<std::vector<double>> seconds;
  for (int64_t run = 1; run <= runs; ++run) {
    steps = context.profile(inputs);
    seconds.resize(steps.size());
    for (size_t i = 0; i < steps.size(); ++i) seconds[i].push_back(steps[i].seconds);
    progress(static_cast<double>(run) / static_cast<double>(runs));
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    std::sort(seconds[i].begin(), seconds[i].end());
    steps[i].seconds = quantile_of(seconds[i], 0.5);
  }
  return steps;
}

std::string profile_table(const std::vector<StepTime>& steps, Style style) {
  using enum Table::Align;
  Table table{{"layer"},     {"operator"},     {"kernel"},      {"result"},
              {"ms", right}, {"share", right}, {"MACs", right}, {"GMAC/s", right}};
  double total = 0;
  for (const StepTime& time : steps) total += time.seconds;
  for (const auto& [step, seconds] : steps) {
    const bool has_rate = step.macs > 0 && seconds > 0;
    table.add({step.origins.empty() ? "-" : brief_name(step.origins.front().name), step.op, step.kernel,
               to_text(Type{step.result.dtype, step.result.shape}), rq::format("{:.4f}", seconds * 1e3),
               rq::format("{:.1f}%", total > 0 ? 100 * seconds / total : 0),
               step.macs > 0 ? grouped(step.macs) : "",
               has_rate ? rq::format("{:.1f}", static_cast<double>(step.macs) / seconds / 1e9) : ""});
  }
  return table.render(style);
}

}  // namespace

double Benchmark::milliseconds(double quantile) const { return 1e3 * quantile_of(seconds, quantile); }

Benchmark bench(Context& context, std::span<const Tensor> inputs, const BenchOptions& options,
                FunctionRef<void(double)> progress) {
  constexpr double warm_up_seconds = 0.1;
  constexpr double least_runs = 5;
  constexpr int64_t most_profiled_runs = 200;

  RepeatedRun repeated(context, inputs);
  const auto run = [&] { repeated(); };
  for (double spent = 0; spent < warm_up_seconds;) spent += seconds_taken(run);

  Benchmark result{backend_in_use(context.model()), context.model().options().threads, context.arena_bytes()};
  const double timing_share = options.profile ? 0.5 : 1;
  for (double spent = 0, done = 0; done < 1;) {
    spent += result.seconds.emplace_back(seconds_taken(run));
    const auto runs = static_cast<double>(result.seconds.size());
    done = options.runs > 0 ? runs / static_cast<double>(options.runs)
                            : std::min({spent, runs / least_runs, 1.0});
    progress(done * timing_share);
  }
  std::sort(result.seconds.begin(), result.seconds.end());

  result.is_profile = options.profile;
  if (options.profile) {
    result.steps =
        median_steps(context, inputs, std::min<int64_t>(std::ssize(result.seconds), most_profiled_runs),
                     [&](double done) { progress(timing_share + done / 2); });
  }
  return result;
}

std::string to_text(const Benchmark& benchmark, Style style) {
  const std::string profile = benchmark.steps.empty() ? "" : profile_table(benchmark.steps, style) + "\n";
  return rq::format("{}{} (fastest {:.4f}, 90th percentile {:.4f}) over {} on {}, {}\n", profile,
                    style.bold(rq::format("median {:.4f} ms", benchmark.milliseconds(0.5))),
                    benchmark.milliseconds(0), benchmark.milliseconds(0.9),
                    counted(benchmark.seconds.size(), "run"), benchmark.backend,
                    counted(benchmark.threads, "thread"));
}

Json to_json(const Benchmark& benchmark) {
  const auto layer = [](const StepTime& time) {
    return Json::object(
        {{"nodes", json_array(time.step.origins, [](const Origin& origin) { return origin.name; })},
         {"op", time.step.op},
         {"kernel", time.step.kernel},
         {"type", to_text(time.step.result.dtype)},
         {"shape", time.step.result.shape},
         {"macs", time.step.macs},
         {"median_ms", time.seconds * 1e3}});
  };
  Json json = Json::object({{"median_ms", benchmark.milliseconds(0.5)},
                            {"min_ms", benchmark.milliseconds(0)},
                            {"p90_ms", benchmark.milliseconds(0.9)},
                            {"runs", benchmark.seconds.size()},
                            {"backend", benchmark.backend.name},
                            {"backend_description", benchmark.backend.description},
                            {"threads", benchmark.threads},
                            {"arena_bytes", benchmark.arena_bytes}});
  if (benchmark.is_profile) json["layers"] = json_array(benchmark.steps, layer);
  return json;
}

}  // namespace rq
