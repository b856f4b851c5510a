#include "data/picture.h"

#include <stb/stb_image.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/checked.h"
#include "base/limits.h"
#include "data/exif.h"
#include "data/jpeg.h"
#include "data/little_endian.h"

namespace rq {
namespace {

bool is_jpeg(const Bytes& bytes) { return bytes.text().starts_with("\xff\xd8\xff"); }

bool is_bmp(const Bytes& bytes) {
  // "BM" alone could start a CSV header, so the size of the second header has to be plausible too.
  return bytes.size() >= 26 && bytes.text().starts_with("BM") && little_endian_at<uint32_t>(bytes, 14) <= 124;
}

/// stb says nothing when it reads zeros past the end of a BMP file, or its pixels from within the headers. It
/// also drops the last four colours of a palette in the oldest form.
void require_sound_bmp(const Bytes& bytes, int64_t height, int64_t width) {
  const int64_t first_pixel = little_endian_at<uint32_t>(bytes, 10);
  const int64_t headers = 14 + little_endian_at<uint32_t>(bytes, 14);
  const bool oldest_form = headers == 26;
  const int64_t bits = little_endian_at<uint16_t>(bytes, oldest_form ? 24 : 28);
  require(!oldest_form || bits == 24, "expected 24 bits for each pixel of an OS/2 bitmap, found {}", bits);
  require(first_pixel >= headers, "expected the pixels after the {} bytes of headers, found them at byte {}",
          headers, first_pixel);
  const int64_t needed = first_pixel + height * ((width * bits + 31) / 32 * 4);
  require(std::ssize(bytes) >= needed - 3, "the picture is truncated: it needs {} bytes, found {}", needed,
          bytes.size());
}

void require_sensible_size(int64_t height, int64_t width, int64_t channels) {
  require(checked_mul(checked_mul(height, width), channels) <=
              limits::get(Limit::tensor_bytes) / int64_t{sizeof(float)},
          "a picture of {}x{} is too large", width, height);
}

/// stb believes the length that a PNG's chunk claims, and inflates as much as the data gives. So each of its
/// blocks is held to what the file, and a picture of the declared size, can need.
struct BlockBudget {
  /// stb's buffers grow by doubling, a pixel has up to 8 bytes, and a JPEG is padded to as much as 32 pixels.
  static BlockBudget of(int64_t file_bytes, int64_t height = 0, int64_t width = 0) {
    constexpr int64_t tables = 1 << 20;
    return {static_cast<size_t>(tables + 2 * file_bytes + 32 * (height + 32) * (width + 32))};
  }

  size_t most = 0;
  size_t refused = 0;
};
thread_local BlockBudget block_budget;

[[noreturn]] void fail_to_decode() {
  require(block_budget.refused == 0,
          "the picture is damaged: expected it to need at most {} bytes, found a request for {}",
          block_budget.most, block_budget.refused);
  const char* reason = stbi_failure_reason();
  fail("the picture is damaged, truncated or in a rare form ({})", escape(reason != nullptr ? reason : "?"));
}

PictureFile decoded(const Bytes& bytes) {
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const int size = narrow<int>(bytes.size());
  if (is_jpeg(bytes)) check_huffman_tables(bytes.text());
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  block_budget = BlockBudget::of(size);
  if (stbi_info_from_memory(data, size, &width, &height, &stored_channels) == 0) fail_to_decode();
  const int64_t rows = std::abs(int64_t{height});  // a top-down BMP has a negative height
  require(rows > 0 && width > 0, "the picture is empty");
  require_sensible_size(rows, width, 4);
  if (is_bmp(bytes)) require_sound_bmp(bytes, rows, width);
  block_budget = BlockBudget::of(size, rows, width);

  // Always with alpha and at 16 bits, to which stb widens a byte by multiplying it by 257.
  const int colours = stored_channels <= 2 ? 1 : 3;
  const std::unique_ptr<stbi_us, void (*)(void*)> samples(
      stbi_load_16_from_memory(data, size, &width, &height, &stored_channels, colours + 1), stbi_image_free);
  if (!samples) fail_to_decode();

  PictureFile file{Picture::blank(height, width, colours)};
  const stbi_us* from = samples.get();
  float* to = file.picture.values.data();
  for (int64_t left = int64_t{height} * width; left > 0; --left, from += colours + 1) {
    const float opacity = static_cast<float>(from[colours]) / 65535;
    file.laid_on_white = file.laid_on_white || opacity < 1;
    for (int c = 0; c < colours; ++c)
      *to++ = static_cast<float>(from[c]) / 257 * opacity + 255 * (1 - opacity);
  }
  return file;
}

/// EXIF numbers the eight ways to lay down a picture. From 5 on, its rows are stored as columns.
Picture upright(const Picture& stored, int orientation) {
  const bool transposed = orientation >= 5;
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirror_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture shown = transposed ? Picture::blank(stored.width, stored.height, stored.channels)
                             : Picture::blank(stored.height, stored.width, stored.channels);
  for (int64_t y = 0; y < stored.height; ++y) {
    for (int64_t x = 0; x < stored.width; ++x) {
      const float* from =
          stored.pixel(mirror_y ? stored.height - 1 - y : y, mirror_x ? stored.width - 1 - x : x);
      const auto [row, column] = transposed ? std::pair(x, y) : std::pair(y, x);
      std::copy_n(from, stored.channels, shown.pixel(row, column));
    }
  }
  return shown;
}

/// Resamples each row to `length` pixels and writes it as a column, so two calls resize both axes.
Picture rows_resampled_to_columns(const Picture& from, int64_t length) {
  Picture to = Picture::blank(length, from.height, from.channels);
  const double step = static_cast<double>(from.width) / static_cast<double>(length);
  const double radius = std::max(step, 1.0);
  std::vector<double> weights;
  for (int64_t position = 0; position < length; ++position) {
    const double centre = (static_cast<double>(position) + 0.5) * step;
    const int64_t first = std::max<int64_t>(std::lround(centre - radius), 0);
    const int64_t last = std::min<int64_t>(std::lround(centre + radius), from.width);
    weights.clear();
    double total = 0;
    for (int64_t x = first; x < last; ++x) {
      total +=
          weights.emplace_back(std::max(1 - std::abs(static_cast<double>(x) + 0.5 - centre) / radius, 0.0));
    }
    for (int64_t row = 0; row < from.height; ++row) {
      for (int64_t c = 0; c < from.channels; ++c) {
        double sum = 0;
        for (int64_t x = first; x < last; ++x)
          sum += weights[static_cast<size_t>(x - first)] * from.pixel(row, x)[c];
        to.pixel(position, row)[c] = static_cast<float>(sum / total);
      }
    }
  }
  return to;
}

}  // namespace

extern "C" int rq_stb_may_allocate(size_t size) {
  if (size <= block_budget.most) return 1;
  block_budget.refused = size;
  return 0;
}

Picture Picture::blank(int64_t height, int64_t width, int64_t channels) {
  require_sensible_size(height, width, channels);
  return {height, width, channels, std::vector<float>(static_cast<size_t>(height * width * channels))};
}

bool is_picture(const Bytes& bytes) {
  return bytes.text().starts_with("\x89PNG") || is_jpeg(bytes) || is_bmp(bytes);
}

PictureFile read_picture(const Bytes& bytes) {
  PictureFile file = decoded(bytes);
  const int orientation = exif_orientation(bytes.text());
  file.turned_upright = orientation != 1;
  if (file.turned_upright) file.picture = upright(file.picture, orientation);
  return file;
}

Picture resized(const Picture& picture, int64_t height, int64_t width) {
  return rows_resampled_to_columns(rows_resampled_to_columns(picture, width), height);
}

}  // namespace rq
