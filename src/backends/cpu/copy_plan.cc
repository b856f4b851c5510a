#include "backends/cpu/copy_plan.h"

#include <array>

namespace rq::cpu {
namespace {

/// The side of the squares that the kernels transpose, in bytes.
constexpr int64_t square_bytes = 16;

}  // namespace

CopyPlan::CopyPlan(const Extents& counts, const Arrangement& from, const Arrangement& to,
                   int64_t element_bytes)
    : in_offset_(from.offset * element_bytes),
      out_offset_(to.offset * element_bytes),
      element_bytes_(element_bytes) {
  std::vector<CopyLoop> loops;
  for (int axis = 0; axis < counts.size(); ++axis) {
    if (counts[axis] == 1) continue;
    CopyLoop loop{counts[axis], from.strides[axis] * element_bytes, to.strides[axis] * element_bytes};
    if (!loops.empty() && loops.back().in_stride == loop.count * loop.in_stride &&
        loops.back().out_stride == loop.count * loop.out_stride) {
      loop.count *= loops.back().count;
      loops.pop_back();
    }
    loops.push_back(loop);
  }
  choose_method(std::move(loops));
}

void CopyPlan::choose_method(std::vector<CopyLoop> loops) {
  const auto take = [&](std::vector<CopyLoop>::iterator loop) {
    const CopyLoop taken = *loop;
    loops.erase(loop);
    return taken;
  };
  columns_ = {1, element_bytes_, element_bytes_};
  const bool writes_densely = !loops.empty() && loops.back().out_stride == element_bytes_;
  const auto dense_read = std::find_if(
      loops.begin(), loops.end(), [&](const CopyLoop& loop) { return loop.in_stride == element_bytes_; });
  if (writes_densely && loops.back().in_stride == element_bytes_) {
    columns_ = take(loops.end() - 1);
  } else if (writes_densely && dense_read != loops.end()) {
    method_ = Method::transpose;
    rows_ = take(dense_read);
    columns_ = take(loops.end() - 1);
    const int64_t group_bytes = columns_.count * element_bytes_;
    if (group_bytes < square_bytes && rows_.count * element_bytes_ >= square_bytes && !loops.empty() &&
        loops.back().out_stride == group_bytes) {
      method_ = Method::staged_transpose;
      groups_ = take(loops.end() - 1);
    }
    outer_ = std::move(loops);
    return;
  } else if (writes_densely && element_bytes_ == 1 && loops.back().in_stride == 2) {
    method_ = Method::every_other_byte;
    columns_ = take(loops.end() - 1);
  }
  // A call for a few rows is mostly overhead, so a longer loop takes their place if its span stays in the
  // cache.
  if (loops.size() > 1) {
    CopyLoop& before = loops[loops.size() - 2];
    if (loops.back().count < std::min<int64_t>(before.count, 8) &&
        before.count * before.out_stride <= 64 << 10)
      std::swap(before, loops.back());
  }
  if (!loops.empty()) rows_ = take(loops.end() - 1);
  outer_ = std::move(loops);
}

int64_t CopyPlan::units() const {
  int64_t count = columns_.count == 0 ? 0 : rows_.count;
  for (const CopyLoop& loop : outer_) count *= loop.count;
  return count;
}

double CopyPlan::cycles() const {
  const auto row_bytes = static_cast<double>(groups_.count * columns_.count * element_bytes_);
  return static_cast<double>(units()) * (method_ == Method::runs ? 2 + row_bytes / 16 : row_bytes / 3);
}

// The columns of a few groups are first brought to even distances, so that they make whole squares.
void CopyPlan::transpose_in_stages(const kernels::Kernels& kernels, const uint8_t* in, uint8_t* out,
                                   int64_t rows) const {
  constexpr int64_t run_bytes = 64;
  constexpr int64_t runs = 128;
  alignas(run_bytes) std::array<uint8_t, runs * run_bytes> stage;
  const int64_t most_rows = run_bytes / element_bytes_;
  const int64_t most_groups = runs / columns_.count;
  for (int64_t group = 0; group < groups_.count; group += most_groups) {
    const int64_t groups = std::min(most_groups, groups_.count - group);
    for (int64_t row = 0; row < rows; row += most_rows) {
      const int64_t height = std::min(most_rows, rows - row);
      const uint8_t* from = in + group * groups_.in_stride + row * element_bytes_;
      for (int64_t c = 0; c < columns_.count; ++c) {
        kernels.copy_rows(from + c * columns_.in_stride, groups_.in_stride, stage.data() + c * run_bytes,
                          columns_.count * run_bytes, groups, height * element_bytes_);
      }
      kernels.transpose(stage.data(), most_rows, out + group * groups_.out_stride + row * rows_.out_stride,
                        rows_.out_stride / element_bytes_, height, groups * columns_.count, element_bytes_);
    }
  }
}

void CopyPlan::run_rows(const kernels::Kernels& kernels, const uint8_t* in, uint8_t* out,
                        int64_t rows) const {
  switch (method_) {
    case Method::runs:
      kernels.copy_rows(in, rows_.in_stride, out, rows_.out_stride, rows, columns_.count * element_bytes_);
      break;
    case Method::transpose:
      kernels.transpose(in, columns_.in_stride / element_bytes_, out, rows_.out_stride / element_bytes_, rows,
                        columns_.count, element_bytes_);
      break;
    case Method::staged_transpose: transpose_in_stages(kernels, in, out, rows); break;
    case Method::every_other_byte:
      for (int64_t r = 0; r < rows; ++r)
        kernels.every_other_byte(in + r * rows_.in_stride, out + r * rows_.out_stride, columns_.count);
      break;
  }
}

void CopyPlan::run(const kernels::Kernels& kernels, const void* in, void* out, int64_t begin,
                   int64_t end) const {
  if (begin == end) return;
  for_each_line(begin, end, rows_.count, [&](int64_t index, int64_t first, int64_t last) {
    int64_t from = in_offset_ + first * rows_.in_stride;
    int64_t to = out_offset_ + first * rows_.out_stride;
    for (auto loop = outer_.rbegin(); loop != outer_.rend(); index /= loop->count, ++loop) {
      from += index % loop->count * loop->in_stride;
      to += index % loop->count * loop->out_stride;
    }
    run_rows(kernels, static_cast<const uint8_t*>(in) + from, static_cast<uint8_t*>(out) + to, last - first);
  });
}

}  // namespace rq::cpu
