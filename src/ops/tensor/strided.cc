#include "ops/tensor/strided.h"

#include <cstring>

namespace rq::ops {
namespace {

template <int64_t Width>
void copy_elements(std::byte* out, const Extents& extents, const std::byte* source, const Extents& strides) {
  for_each_offset(extents, std::array{strides}, [=](int64_t index, const std::array<int64_t, 1>& from) {
    std::memcpy(out + index * Width, source + from[0] * Width, Width);
  });
}

}  // namespace

void copy_strided(const View& out, Extents extents, const ConstView& source, int64_t start, Extents strides) {
  if (out.size() == 0) return;
  int64_t run = 1;
  while (!extents.empty() && (strides.back() == run || extents.back() == 1)) {
    run *= extents.back();
    extents.pop_back();
    strides.pop_back();
  }
  if (run > 1) {
    for_each_offset(extents, std::array{strides}, [&](int64_t index, const std::array<int64_t, 1>& from) {
      out.copy(index * run, source, start + from[0], run);
    });
    return;
  }
  const int64_t width = bytes_of(out.element());
  const std::byte* first = source.data() + start * width;
  switch (width) {
    case 1: copy_elements<1>(out.data(), extents, first, strides); break;
    case 2: copy_elements<2>(out.data(), extents, first, strides); break;
    case 4: copy_elements<4>(out.data(), extents, first, strides); break;
    default: copy_elements<8>(out.data(), extents, first, strides); break;
  }
}

}  // namespace rq::ops
