#include "tools/inputs/picture_metadata.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "data/csv.h"
#include "tools/inputs/tflite_metadata_generated.h"

namespace rq {
namespace {

constexpr const char* metadata_source = "the model's metadata";

/// ONNX's keys and values may be in either case.
const MetadataEntry* entry_named(std::span<const MetadataEntry> metadata, std::string_view name) {
  const auto found = std::find_if(metadata.begin(), metadata.end(), [&](const MetadataEntry& entry) {
    return in_lower_case(entry.name) == name;
  });
  return found == metadata.end() ? nullptr : &*found;
}

std::string word_named(std::span<const MetadataEntry> metadata, std::string_view name) {
  const MetadataEntry* entry = entry_named(metadata, name);
  return entry == nullptr ? "" : in_lower_case(entry->value.text());
}

std::optional<Normalization> tflite_normalization(const Bytes& entry, size_t input) {
  namespace described = tflite::described;
  const Bytes aligned =
      Bytes::copy_of(entry.data(), std::min<size_t>(entry.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(aligned.data()), aligned.size());
  require(!aligned.empty() && described::VerifyDescriptionBuffer(verifier),
          "TFLITE_METADATA is truncated or damaged");
  const auto* subgraphs = described::GetDescription(aligned.data())->subgraphs();
  const auto* inputs = subgraphs == nullptr || subgraphs->size() == 0 ? nullptr : subgraphs->Get(0)->inputs();
  if (inputs == nullptr || input >= inputs->size()) return std::nullopt;
  const auto* steps = inputs->Get(static_cast<flatbuffers::uoffset_t>(input))->steps();
  if (steps == nullptr) return std::nullopt;

  const auto numbers = [](const flatbuffers::Vector<float>* list) {
    return list == nullptr ? std::vector<double>() : std::vector<double>(list->begin(), list->end());
  };
  for (const described::Step* step : *steps) {
    if (const described::Standardization* options = step->options_as_Standardization())
      return Normalization::standardizing(1, numbers(options->mean()), numbers(options->deviation()),
                                          metadata_source);
  }
  return std::nullopt;
}

/// "[0.485, 0.456, 0.406]", with any brackets or none, and with commas or spaces.
std::vector<double> listed_numbers(const MetadataEntry& entry) {
  std::string text(entry.value.text());
  std::replace_if(
      text.begin(), text.end(),
      [](char c) { return std::string_view("[](),").find(c) != std::string_view::npos; }, ' ');
  const Tensor table =
      in_context([&] { return quote(entry.name); }, [&] { return read_csv(Bytes::copy_of(text)).values; });
  const std::span<const double> numbers = table.view().as<double>();
  return {numbers.begin(), numbers.end()};
}

/// No standard gives these keys, or says whether they count in 0 to 255 or in 0 to 1. Their size tells,
/// except that a mean of 0 with a deviation of 1 suits both.
std::optional<Normalization> onnx_mean_and_deviation(std::span<const MetadataEntry> metadata,
                                                     const std::string& range) {
  constexpr std::pair<const char*, const char*> keys[] = {{"image_mean", "image_std"},
                                                          {"input_mean", "input_std"},
                                                          {"mean", "std"},
                                                          {"mean_values", "scale_values"}};
  for (const auto& [mean_key, deviation_key] : keys) {
    const MetadataEntry* mean_entry = entry_named(metadata, mean_key);
    const MetadataEntry* deviation_entry = entry_named(metadata, deviation_key);
    if (mean_entry == nullptr && deviation_entry == nullptr) continue;
    require(mean_entry != nullptr && deviation_entry != nullptr, "it has only one of {} and {}", mean_key,
            deviation_key);
    const std::vector<double> mean = listed_numbers(*mean_entry);
    const std::vector<double> deviation = listed_numbers(*deviation_entry);
    const auto all_are = [](const std::vector<double>& numbers, double value) {
      return std::count(numbers.begin(), numbers.end(), value) == std::ssize(numbers);
    };
    if (all_are(mean, 0) && all_are(deviation, 1)) return std::nullopt;
    const bool in_pixels = std::max(*std::max_element(mean.begin(), mean.end()),
                                    *std::max_element(deviation.begin(), deviation.end())) > 1;
    require(range.empty() || range == (in_pixels ? "nominalrange_0_255" : "normalized_0_1"),
            "{} and {} do not suit its Image.NominalPixelRange, {}", mean_key, deviation_key, quote(range));
    return Normalization::standardizing(in_pixels ? 1 : 1.0 / 255, mean, deviation, metadata_source);
  }
  return std::nullopt;
}

std::optional<Normalization> onnx_normalization(std::span<const MetadataEntry> metadata) {
  require(word_named(metadata, "image.colorspacegamma") != "linear",
          "it asks for linear light, which requant does not compute");
  const std::string range = word_named(metadata, "image.nominalpixelrange");
  if (std::optional<Normalization> listed = onnx_mean_and_deviation(metadata, range)) return listed;
  if (range.empty()) return std::nullopt;
  if (range == "nominalrange_0_255") return {{{0}, {1}, metadata_source}};
  if (range == "normalized_0_1") return {{{0}, {1.0 / 255}, metadata_source}};
  if (range == "normalized_1_1") return {{{127.5}, {1 / 127.5}, metadata_source}};
  require(range == "nominalrange_16_235", "its Image.NominalPixelRange, {}, is not one of ONNX's",
          quote(range));
  return {{{-16 * 255.0 / 219}, {219.0 / 255}, metadata_source}};
}

}  // namespace

DeclaredPicture picture_in_metadata(std::span<const MetadataEntry> metadata, size_t input) {
  DeclaredPicture declared{.bgr = word_named(metadata, "image.bitmappixelformat").starts_with("bgr")};
  try {
    const MetadataEntry* tflite = entry_named(metadata, "tflite_metadata");
    declared.normalization =
        tflite != nullptr ? tflite_normalization(tflite->value, input) : onnx_normalization(metadata);
  } catch (const Error& error) {
    declared.obstacle = rq::format("{}: {}", metadata_source, error.what());
  }
  return declared;
}

}  // namespace rq
