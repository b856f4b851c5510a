// How a model is to be run.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/settings.h"
#include "base/files.h"
#include "formats/model_file.h"
#include "ir/extents.h"

namespace rq {

namespace cpu {
struct SharedWeights;
}  // namespace cpu

/// Each fixes the shape of the input of that name or, with one extent, the dimension of that name in all
/// inputs.
using NamedShapes = std::vector<std::pair<std::string, Extents>>;

/// Has each context keep a decoder's `past` inputs and `present` outputs as state.
struct CacheOptions {
  static constexpr int64_t default_capacity = 4096;

  /// In tokens.
  int64_t capacity = default_capacity;
  /// Each input with the output that is fed back to it. Empty for those with the usual names.
  std::vector<std::pair<std::string, std::string>> pairs{};
};

struct Options {
  /// "cpu", "reference", "openvino" or "nnapi". The last two may be followed by ":DEVICE".
  std::string backend = "cpu";
  /// The threads of each context. 0 means one per core that the process may use.
  int threads = 1;
  /// The instruction set. Empty means the best that this processor has.
  std::string isa{};
  NamedShapes shapes{};
  /// A run that contradicts this uses a second reading of the file, which leaves it out.
  Doubted doubted = Doubted::nothing;
  /// As in `EntryPoint`.
  bool follows_given_shapes = true;

  /// This and the next two are for accelerators. A smaller partition stays on `cpu`; empty means the default.
  std::optional<int64_t> min_partition_macs{};
  /// Fail rather than run any node on `cpu`.
  bool no_fallback = false;
  Settings settings{};

  /// How the model's file and its external data are read, when it is loaded by path.
  FileAccess file_access = FileAccess::copy;
  /// Of a TFLite file. Empty for its first subgraph.
  std::string signature{};

  std::optional<CacheOptions> kv_cache{};
  /// The logits are those of the last position alone.
  bool last_logits = false;
  /// Products with quantized weights round their float activations to 8 bits, whatever the file says.
  bool int8_activations = false;

  /// Loading sets it, so that the signatures of one model pack each weight once.
  std::shared_ptr<cpu::SharedWeights> shared_weights{};
};

/// Checks an option of threads, and gives the count that it stands for.
int thread_count_for(int threads);

}  // namespace rq
