// Making what a file holds into what an input takes.
#pragma once

#include "data/data_file.h"
#include "runtime/model.h"
#include "tools/inputs/input_options.h"

namespace rq {

/// One or more tensors for an input, back to back.
struct Samples {
  Type type;
  int64_t count = 1;
  ReadBytes read{};
  /// If set, `type` is the file's, and each tensor goes through this when it is asked for.
  std::function<Tensor(const Tensor&)> convert{};

  /// Asked for in order, those of a file take no more memory for being many.
  Tensor operator[](int64_t index) const;
};

enum class SampleCount : uint8_t { one, any };

/// The shape may lack the batch dimension, or differ by axes of size 1. CSV and raw data are read in
/// row-major order. With `SampleCount::any`, a leading axis (or the rows, or the length) may count samples.
Samples fit_data(const DataItem& item, const PortInfo& input, SampleCount wanted,
                 const InputOptions& options);

}  // namespace rq
