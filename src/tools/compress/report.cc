// What `compress` did, for people and for programs.
#include <algorithm>
#include <cmath>
#include <map>

#include "tools/compress/compress.h"
#include "tools/convert/convert.h"

namespace rq {
namespace {

struct WeightBytes {
  int64_t before = 0;
  int64_t after = 0;
};

WeightBytes weight_bytes_of(const Compression& compression) {
  WeightBytes bytes;
  for (const TensorCompression& tensor : compression.tensors) {
    bytes.before += tensor.bytes_before;
    bytes.after += tensor.bytes_after;
  }
  return bytes;
}

bool is_lossless(const Compression& compression) {
  return std::none_of(compression.tensors.begin(), compression.tensors.end(),
                      [](const TensorCompression& tensor) { return tensor.lossy; });
}

std::string snr_text(const Fidelity& fidelity) {
  return fidelity.snr_db == INFINITY ? "exact" : rq::format("{:.1f} dB", fidelity.snr_db);
}

std::string top1_text(const Fidelity& fidelity) {
  return fidelity.top1_agreement ? rq::format("{:.1f}%", 100 * *fidelity.top1_agreement) : "";
}

/// Converters name a tensor after every node that was fused into it, and the last is the most telling.
std::string short_name(const std::string& name) {
  constexpr size_t longest = 48;
  return name.size() <= longest ? escape(name) : "..." + escape(name.substr(name.size() - longest + 3));
}

std::string compressed_tensor_table(const Compression& compression, Style style) {
  using enum Table::Align;
  const bool measured = compression.fidelity && !is_lossless(compression);
  Table table({{"tensor"},
               {"type"},
               {"bits", right},
               {"before", right},
               {"after", right},
               {"values"},
               {measured ? "SNR so far" : "", right},
               {measured ? "top-1 so far" : "", right}});
  bool has_rows = false;
  for (const TensorCompression& tensor : compression.tensors) {
    if (!tensor.bits) continue;
    has_rows = true;
    table.add({short_name(tensor.name), rq::format("{}{}", tensor.element, tensor.shape),
               rq::format("{}", *tensor.bits), grouped(tensor.bytes_before), grouped(tensor.bytes_after),
               tensor.lossy ? "binned" : "exact", tensor.fidelity ? snr_text(*tensor.fidelity) : "",
               tensor.fidelity ? top1_text(*tensor.fidelity) : ""});
  }
  return has_rows ? table.render(style) + "\n" : "";
}

std::string plain_tensor_table(const Compression& compression, Style style) {
  struct Group {
    int64_t tensors = 0;
    int64_t bytes = 0;
  };
  std::map<std::string, Group> by_reason;
  for (const TensorCompression& tensor : compression.tensors) {
    if (tensor.bits) continue;
    ++by_reason[tensor.reason].tensors;
    by_reason[tensor.reason].bytes += tensor.bytes_after;
  }
  Table table({{"left plain because"}, {"tensors", Table::Align::right}, {"bytes", Table::Align::right}});
  for (const auto& [reason, group] : by_reason)
    table.add({reason, grouped(group.tensors), grouped(group.bytes)});
  return by_reason.empty() ? "" : table.render(style) + "\n";
}

std::string change_text(int64_t before, int64_t after) {
  const double share = before > 0 ? 100 * static_cast<double>(after) / static_cast<double>(before) : 100;
  return rq::format("{} -> {} bytes ({:.1f}%)", grouped(before), grouped(after), share);
}

std::string accuracy_text(const Compression& compression) {
  if (!compression.fidelity) {
    return is_lossless(compression) ? "unchanged: no value differs"
                                    : "not measured; --data would measure the loss and lessen it";
  }
  const std::string top1 = top1_text(*compression.fidelity);
  return rq::format("SNR {}{}, on {}{}", snr_text(*compression.fidelity),
                    top1.empty() ? "" : ", top-1 agreement " + top1,
                    counted(compression.held_out_samples, "sample"),
                    compression.fitted_samples > 0
                        ? rq::format(" other than the {} fitted to", grouped(compression.fitted_samples))
                        : "");
}

void set_fidelity(Json& object, const std::optional<Fidelity>& fidelity) {
  object.set("snr_db", fidelity ? snr_to_json(fidelity->snr_db) : Json());
  object.set("top1_agreement", fidelity ? Json(fidelity->top1_agreement) : Json());
}

Json tensor_json(const TensorCompression& tensor) {
  Json object = Json::object({{"name", tensor.name},
                              {"type", to_text(tensor.element)},
                              {"shape", tensor.shape},
                              {"bits", tensor.bits},
                              {"reason", tensor.bits ? Json() : Json(tensor.reason)},
                              {"lossless", !tensor.lossy},
                              {"bytes_before", tensor.bytes_before},
                              {"bytes_after", tensor.bytes_after}});
  set_fidelity(object, tensor.fidelity);
  return object;
}

}  // namespace

std::string to_text(const Compression& compression, Style style) {
  const WeightBytes weights = weight_bytes_of(compression);
  const bool is_compressed = weights.after < weights.before;
  Table summary({{""}, {""}});
  summary.add({"wrote", rq::format("{}, {}", escape(compression.output),
                                   is_compressed ? "in the " + compression.format + " format"
                                                 : "with nothing compressed")});
  summary.add({"weights", change_text(weights.before, weights.after)});
  summary.add({"file", change_text(compression.file_bytes_before, compression.file_bytes_after)});
  summary.add({"outputs", accuracy_text(compression)});
  for (const Departure& departure : compression.departures) summary.add({"as TFLite", departure.what});
  return compressed_tensor_table(compression, style) + plain_tensor_table(compression, style) +
         summary.render(style);
}

Json to_json(const Compression& compression) {
  const WeightBytes weights = weight_bytes_of(compression);
  Json object = Json::object({{"model", compression.input},
                              {"output", compression.output},
                              {"format", compression.format},
                              {"lossless", is_lossless(compression)},
                              {"weight_bytes_before", weights.before},
                              {"weight_bytes_after", weights.after},
                              {"file_bytes_before", compression.file_bytes_before},
                              {"file_bytes_after", compression.file_bytes_after},
                              {"fitted_samples", compression.fitted_samples},
                              {"held_out_samples", compression.held_out_samples}});
  set_fidelity(object, compression.fidelity);
  object.set("tensors", Json::array(compression.tensors, tensor_json));
  object.set("departures", to_json(compression.departures));
  return object;
}

}  // namespace rq
