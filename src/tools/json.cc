#include "tools/json.h"

#include <nlohmann/json.hpp>

namespace rq {
namespace {

using Json = nlohmann::ordered_json;

/// A name from a model may hold any bytes. Those that are not UTF-8 become U+FFFD.
std::string dumped(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

Json json_of(const std::optional<int64_t>& count) { return count ? Json(*count) : Json(); }

/// Each dimension is a number, a name or null.
Json json_of(const Shape& shape) {
  if (!shape.ranked()) return nullptr;
  Json dims = Json::array();
  for (const Dim& dim : shape.dims()) {
    if (dim.known()) {
      dims.push_back(dim.extent());
    } else {
      dims.push_back(dim.name().empty() ? Json() : Json(dim.name()));
    }
  }
  return dims;
}

Json json_of(const Quantization& quantization) {
  if (!quantization) return nullptr;
  return {{"scales", quantization.scales()},
          {"zero_points", quantization.zero_points()},
          {"axis", quantization.is_per_tensor() ? Json() : Json(quantization.axis())}};
}

Json json_of(const std::vector<PortInfo>& ports) {
  Json list = Json::array();
  for (const auto& [name, type] : ports) {
    list.push_back({{"name", name},
                    {"type", to_text(type.element)},
                    {"shape", json_of(type.shape)},
                    {"quantization", json_of(type.quantization)}});
  }
  return list;
}

Json json_of(const std::vector<FloatOperator>& operators) {
  Json list = Json::array();
  for (const auto& [origin, obstacle, work] : operators) {
    list.push_back(
        {{"node", origin.name}, {"op", origin.op}, {"reason", obstacle.reason}, {"remedy", obstacle.remedy}});
  }
  return list;
}

Json json_of(const std::vector<LargeBias>& biases) {
  Json list = Json::array();
  for (const auto& [node, channels] : biases) list.push_back({{"node", node}, {"channels", channels}});
  return list;
}

Json json_of(const StepTime& time) {
  Json nodes = Json::array();
  for (const Origin& origin : time.step.origins) nodes.push_back(origin.name);
  return {{"nodes", nodes},
          {"op", time.step.op},
          {"kernel", time.step.kernel},
          {"type", to_text(time.step.result.element)},
          {"shape", json_of(time.step.result.shape)},
          {"macs", time.step.macs},
          {"median_ms", time.seconds * 1e3}};
}

}  // namespace

std::string to_json(const Benchmark& benchmark) {
  Json json = {{"median_ms", benchmark.milliseconds(0.5)},
               {"min_ms", benchmark.milliseconds(0)},
               {"p90_ms", benchmark.milliseconds(0.9)},
               {"runs", benchmark.seconds.size()},
               {"backend", benchmark.backend},
               {"threads", benchmark.threads},
               {"arena_bytes", benchmark.arena_bytes}};
  for (const StepTime& time : benchmark.steps) json["layers"].push_back(json_of(time));
  return dumped(json);
}

std::string to_json(const Inspection& inspection) {
  Json operators = Json::array();
  for (const auto& [op, count, macs] : inspection.operators) {
    operators.push_back({{"op", op}, {"count", count}, {"macs", inspection.macs ? Json(macs) : Json()}});
  }
  const std::optional<double>& share = inspection.coverage.integer_share;
  return dumped({{"format", inspection.format},
                 {"backend", inspection.backend},
                 {"inputs", json_of(inspection.inputs)},
                 {"outputs", json_of(inspection.outputs)},
                 {"operators", operators},
                 {"macs", json_of(inspection.macs)},
                 {"integer_share", share ? Json(*share) : Json()},
                 {"float_operators", json_of(inspection.coverage.float_operators)},
                 {"large_biases", json_of(inspection.large_biases)},
                 {"weight_bytes", inspection.weight_bytes},
                 {"arena_bytes", json_of(inspection.arena_bytes)}});
}

}  // namespace rq
