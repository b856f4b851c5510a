// Rewriting a graph until each node is one TFLite builtin. formats/tflite/writer then only serializes it.
#pragma once

#include "formats/written_model.h"
#include "ir/graph.h"

namespace rq::tflite {

/// What becomes of uint8 activations.
enum class Unsigned : uint8_t {
  shifted,  ///< They become int8, unless the weights forbid it.
  kept,
};

struct LegalizeOptions {
  Unsigned activations = Unsigned::shifted;
  /// The graph is one operator of a file that is being edited. Its layout stays, its inputs and outputs
  /// become int8 like its activations, and no builtin that is one step off takes the place of a table.
  bool is_fragment = false;
  /// A float layer whose weights are dequantized int8 becomes a hybrid operator, which quantizes its input on
  /// every run. That is not exact.
  bool makes_hybrids = false;
};

struct LegalGraph {
  Graph graph;
  Diagnostics departures{};
};

/// `graph` is normalized, with static shapes. Its inputs and outputs keep their names, order and types. An
/// operator without a legalizer of its own is replaced by its expansion. Fails with a list of every node that
/// TFLite cannot express.
LegalGraph legalize(Graph graph, const LegalizeOptions& options = {});

/// These two departures also arise when a uint8 file is edited.
inline constexpr const char* stays_uint8 =
    "These convolutions have weights whose zero point only uint8 can hold, so the model is uint8. LiteRT "
    "runs it, and TFLite Micro does not.";
inline constexpr const char* uint8_interface =
    "These inputs and outputs stay uint8. The activations are int8, as TFLite Micro needs, and a QUANTIZE "
    "shifts the values exactly.";

}  // namespace rq::tflite
