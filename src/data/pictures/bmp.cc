#include <stb/stb_image.h>

#include <algorithm>

#include "base/checked.h"
#include "data/little_endian.h"
#include "data/pictures/decoders.h"

namespace rq {

DecodedPicture decode_bmp(const Bytes& file) {
  const auto* data = reinterpret_cast<const stbi_uc*>(file.data());
  const int size = narrow<int>(file.size());
  const auto require_decoded = [](bool decoded) {
    if (!decoded) fail("the picture is damaged, truncated or in a rare form ({})", stbi_failure_reason());
  };
  int width = 0;
  int height = 0;  // It is negative if the rows are stored from the top down.
  require_decoded(stbi_info_from_memory(data, size, &width, &height, nullptr) != 0);

  // stb says nothing when it reads zeros past the end of the file, or pixels from within the headers. It also
  // drops the last four colours of a palette in the oldest form.
  const int64_t first_pixel = little_endian_at<uint32_t>(file, 10);
  const int64_t headers = 14 + little_endian_at<uint32_t>(file, 14);
  const bool oldest_form = headers == 26;
  const int64_t bits = little_endian_at<uint16_t>(file, oldest_form ? 24 : 28);
  require(!oldest_form || bits == 24, "expected 24 bits for each pixel of an OS/2 bitmap, found {}", bits);
  require(first_pixel >= headers, "expected the pixels after the {} bytes of headers, found them at byte {}",
          headers, first_pixel);
  // Only a file with bit masks can have alpha. Otherwise the fourth byte of a pixel is padding.
  const bool has_masks = !oldest_form && little_endian_at<uint32_t>(file, 30) != 0;
  DecodedPicture picture(std::abs(int64_t{height}), width, has_masks ? 4 : 3);
  const int64_t needed = first_pixel + picture.height * ((width * bits + 31) / 32 * 4);
  require(size >= needed - 3, "the picture is truncated: it needs {} bytes, found {}", needed, size);

  const std::unique_ptr<stbi_uc, void (*)(void*)> samples(
      stbi_load_from_memory(data, size, &width, &height, nullptr, picture.channels), stbi_image_free);
  require_decoded(samples != nullptr);
  std::copy_n(samples.get(), picture.height * picture.row_bytes(), picture.row(0));
  return picture;
}

}  // namespace rq
