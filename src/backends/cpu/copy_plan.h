// Copying between two strided arrangements of the same elements.
#pragma once

#include "backends/cpu/op_kernel.h"
#include "kernels/kernels.h"
#include "ops/layout/strided_copy.h"

namespace rq::cpu {

/// Offsets and strides are in elements.
struct Arrangement {
  int64_t offset = 0;
  Extents strides{};
};

class CopyPlan {
 public:
  CopyPlan(const Extents& counts, const Arrangement& from, const Arrangement& to, int64_t element_bytes);
  CopyPlan(const ops::StridedCopy& op, int64_t element_bytes)
      : CopyPlan(op.counts, {op.offset, op.strides}, {0, strides_of(op.counts)}, element_bytes) {}

  /// The number of rows, each of which can be copied independently.
  int64_t units() const;
  double cycles() const;
  void run(const kernels::Kernels& kernels, const void* in, void* out, int64_t begin, int64_t end) const;
  void run(const kernels::Kernels& kernels, const void* in, void* out) const {
    run(kernels, in, out, 0, units());
  }

 private:
  /// Strides are in bytes.
  struct CopyLoop {
    int64_t count = 1;
    int64_t in_stride = 0;
    int64_t out_stride = 0;
  };
  enum class Method : uint8_t { runs, transpose, staged_transpose, every_other_byte };

  void choose_method(std::vector<CopyLoop> loops);
  void run_rows(const kernels::Kernels& kernels, const uint8_t* in, uint8_t* out, int64_t rows) const;
  void transpose_in_stages(const kernels::Kernels& kernels, const uint8_t* in, uint8_t* out,
                           int64_t rows) const;

  int64_t in_offset_;
  int64_t out_offset_;
  int64_t element_bytes_;
  /// One kernel call covers `rows_` by `columns_`; the outer loops repeat it.
  Method method_ = Method::runs;
  CopyLoop rows_;
  CopyLoop columns_;
  /// A staged transpose has so many groups of columns in each row.
  CopyLoop groups_;
  std::vector<CopyLoop> outer_;
};

}  // namespace rq::cpu
