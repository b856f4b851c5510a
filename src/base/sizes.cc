#include "base/sizes.h"

#include <charconv>

#include "base/integers.h"
#include "base/text.h"

namespace rq {
namespace {

struct SizeUnit {
  std::string_view name;
  int64_t bytes;
};

constexpr int64_t kibibyte = 1024;
constexpr int64_t mebibyte = 1024 * kibibyte;
constexpr int64_t gibibyte = 1024 * mebibyte;
constexpr int64_t tebibyte = 1024 * gibibyte;

constexpr SizeUnit size_units[] = {
    {"", 1},           {"B", 1},          {"k", kibibyte},           {"K", kibibyte},
    {"KiB", kibibyte}, {"kB", 1'000},     {"M", mebibyte},           {"MiB", mebibyte},
    {"MB", 1'000'000}, {"G", gibibyte},   {"GiB", gibibyte},         {"GB", 1'000'000'000},
    {"T", tebibyte},   {"TiB", tebibyte}, {"TB", 1'000'000'000'000},
};

}  // namespace

std::optional<int64_t> parse_size(std::string_view text) {
  int64_t count = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || count < 0) return std::nullopt;
  const std::string_view suffix = text.substr(static_cast<size_t>(rest - text.data()));
  for (const SizeUnit& unit : size_units) {
    if (unit.name == suffix && count <= INT64_MAX / unit.bytes) return count * unit.bytes;
  }
  return std::nullopt;
}

std::string size_as_text(int64_t bytes) {
  for (const SizeUnit& unit : {SizeUnit{"TiB", tebibyte}, {"GiB", gibibyte}, {"MiB", mebibyte}}) {
    const bool is_exact = bytes > 0 && bytes % unit.bytes == 0;
    if (is_exact || bytes >= 10 * unit.bytes)
      return rq::format("{}{}", ceil_div(bytes, unit.bytes), unit.name);
  }
  return std::to_string(bytes);
}

}  // namespace rq
