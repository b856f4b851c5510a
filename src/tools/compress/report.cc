// What `compress` did, for people and for programs.
#include <algorithm>
#include <cmath>
#include <map>

#include "tools/compress/compress.h"
#include "tools/convert/convert.h"
#include "tools/text/json_output.h"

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

std::string snr_text(const Fidelity& fidelity) { return decibels_in_words(fidelity.snr_db); }

std::string percent_text(std::optional<double> share) { return share ? share_rounded_down(*share) : ""; }

/// The agreement of the model as a whole, which needs a sample of every class unless no value changed.
std::optional<double> full_agreement(const Fidelity& fidelity, bool is_lossless) {
  return is_lossless || fidelity.unseen_classes.empty() ? fidelity.top1_agreement : std::nullopt;
}

std::string compressed_tensor_table(const Compression& compression, Style style) {
  using enum Table::Align;
  const bool measured = compression.fidelity && !compression.is_lossless();
  const bool has_top1 = measured && full_agreement(*compression.fidelity, false);
  Table table({{"tensor"},
               {"type"},
               {"bits", right},
               {"before", right},
               {"after", right},
               {"values"},
               {measured ? "SNR so far" : "", right},
               {has_top1 ? "top-1 so far" : "", right}});
  bool has_rows = false;
  for (const TensorCompression& tensor : compression.tensors) {
    if (!tensor.bits) continue;
    has_rows = true;
    table.add({brief_name(tensor.name), rq::format("{}{}", tensor.dtype, tensor.shape),
               rq::format("{}", *tensor.bits), grouped(tensor.bytes_before), grouped(tensor.bytes_after),
               tensor.lossy ? "binned" : "exact", tensor.fidelity ? snr_text(*tensor.fidelity) : "",
               tensor.fidelity && has_top1 ? percent_text(tensor.fidelity->top1_agreement) : ""});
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
    if (compression.constant_outputs) return "not measured, since they are the same for every sample";
    return compression.is_lossless() ? "unchanged: no value differs"
                                     : "not measured; --data would measure the loss and lessen it";
  }
  const std::string top1 = percent_text(full_agreement(*compression.fidelity, compression.is_lossless()));
  return rq::format("SNR {}{}, on {}{}", snr_text(*compression.fidelity),
                    top1.empty() ? "" : ", top-1 agreement " + top1,
                    counted(compression.held_out_samples, "sample"),
                    compression.fitted_samples > 0
                        ? rq::format(" other than the {} fitted to", grouped(compression.fitted_samples))
                        : "");
}

void set_fidelity(Json& object, const std::optional<Fidelity>& fidelity, bool is_lossless) {
  object["snr_db"] = fidelity ? snr_to_json(fidelity->snr_db) : Json();
  object["top1_agreement"] = fidelity ? Json(full_agreement(*fidelity, is_lossless)) : Json();
}

Json tensor_json(const TensorCompression& tensor) {
  Json object = Json::object({{"name", tensor.name},
                              {"type", to_text(tensor.dtype)},
                              {"shape", tensor.shape},
                              {"bits", tensor.bits},
                              {"reason", tensor.bits ? Json() : Json(tensor.reason)},
                              {"lossless", !tensor.lossy},
                              {"bytes_before", tensor.bytes_before},
                              {"bytes_after", tensor.bytes_after}});
  set_fidelity(object, tensor.fidelity, false);
  return object;
}

}  // namespace

bool Compression::is_lossless() const { return std::ranges::none_of(tensors, &TensorCompression::lossy); }

std::string unseen_classes_in_words(const Fidelity& fidelity) {
  constexpr size_t most_listed = 8;
  const std::span<const int64_t> unseen = fidelity.unseen_classes;
  if (unseen.size() == 1) return rq::format("class {} of {}", unseen.front(), grouped(fidelity.classes));
  return rq::format("{} of {} classes ({}{})", grouped(std::ssize(unseen)), grouped(fidelity.classes),
                    join(unseen.first(std::min(unseen.size(), most_listed)), ", ",
                         [](int64_t each) { return std::to_string(each); }),
                    unseen.size() > most_listed ? ", ..." : "");
}

std::string to_text(const Compression& compression, Style style) {
  const WeightBytes weights = weight_bytes_of(compression);
  const bool is_compressed = weights.after < weights.before;
  Table summary({{""}, {""}});
  summary.add({"wrote", rq::format("{}, {}", escape(compression.output),
                                   is_compressed ? "in the " + compression.format + " format"
                                                 : "with nothing compressed")});
  summary.add({"weights", change_text(weights.before, weights.after)});
  summary.add({"file", change_text(compression.file_bytes_before, compression.file_bytes_after)});
  summary.add({"arena", change_text(compression.arena_bytes_before, compression.arena_bytes_after) +
                            " of tensors in TFLite Micro"});
  summary.add({"outputs", accuracy_text(compression)});
  if (const std::optional<Fidelity>& fidelity = compression.fidelity;
      fidelity && !compression.is_lossless() && !fidelity->unseen_classes.empty()) {
    summary.add(
        {"classes", rq::format("not measured for {}, which no sample shows; {} of the samples keep theirs",
                               unseen_classes_in_words(*fidelity), percent_text(fidelity->top1_agreement))});
  }
  for (const Diagnostic& each : compression.departures) summary.add({"as TFLite", each.reason});
  return compressed_tensor_table(compression, style) + plain_tensor_table(compression, style) +
         summary.render(style);
}

Json to_json(const Compression& compression) {
  const WeightBytes weights = weight_bytes_of(compression);
  Json object = Json::object({{"model", compression.input},
                              {"output", compression.output},
                              {"format", compression.format},
                              {"lossless", compression.is_lossless()},
                              {"weight_bytes_before", weights.before},
                              {"weight_bytes_after", weights.after},
                              {"file_bytes_before", compression.file_bytes_before},
                              {"file_bytes_after", compression.file_bytes_after},
                              {"arena_bytes_before", compression.arena_bytes_before},
                              {"arena_bytes_after", compression.arena_bytes_after},
                              {"fitted_samples", compression.fitted_samples},
                              {"held_out_samples", compression.held_out_samples}});
  const std::optional<Fidelity>& fidelity = compression.fidelity;
  set_fidelity(object, fidelity, compression.is_lossless());
  object["seen_top1_agreement"] = fidelity ? Json(fidelity->top1_agreement) : Json();
  object["unseen_classes"] = fidelity && fidelity->top1_agreement ? Json(fidelity->unseen_classes) : Json();
  object["constant_outputs"] = compression.constant_outputs;
  object["tensors"] = json_array(compression.tensors, tensor_json);
  object["departures"] = to_json(compression.departures);
  return object;
}

}  // namespace rq
