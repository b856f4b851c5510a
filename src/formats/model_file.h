// Reading a model file of either format. Safe on any bytes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "formats/data_folder.h"
#include "formats/open_axes.h"
#include "ir/graph.h"

namespace rq {

/// One of ONNX's `metadata_props`, or a named buffer of a TFLite file.
struct MetadataEntry {
  std::string name;
  Bytes value;
};

/// What a file says about itself. Text that it does not give is empty, and TFLite gives only `text`.
struct ModelDescription {
  std::string text{};
  std::string producer{};
  std::string producer_version{};
  std::string domain{};
  std::optional<int64_t> version{};
  std::string graph_name{};
  std::string graph_description{};
};

/// One of a TFLite file's entry points. It has a name for each input and output of its graph, in their order,
/// which is empty for one that it leaves out.
struct SignatureNames {
  std::string name;
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
};

/// What an ONNX file says about its inputs that a run may contradict, as it may under ONNX Runtime.
enum class Doubted : uint8_t { nothing, dimension_names, extents };

/// Which of a file's graphs is read, and how.
struct EntryPoint {
  /// Of a TFLite file. Empty for the first subgraph.
  std::string signature{};
  /// The other signatures may run on the same state, so each variable that any of them writes is state here.
  bool shares_state = false;
  /// A shape that an input's values decide is followed, as in LiteRT. Otherwise it is the one that the file
  /// declares, as in TFLite Micro.
  bool follows_given_shapes = false;
  /// What is left out of the shapes of an ONNX file's inputs.
  Doubted doubted = Doubted::nothing;
};

/// A node for which TFLite Micro gives other bytes, because its kernel ignores something that the file says.
struct BoardDifference {
  Origin node;
  /// What TFLite Micro does instead, as a sentence.
  std::string reason;

  bool operator==(const BoardDifference&) const = default;
};

struct ModelFile {
  /// Sorted, with its types inferred. It may point into the file's bytes, and keeps them alive.
  Graph graph;
  /// For people: "TFLite", or "ONNX, opset 17".
  std::string format;
  /// The shape that the file declares for each output, if it is not in the graph's types. It may be stale, so
  /// it only ever describes an output; nothing is checked or planned by it.
  std::vector<Shape> declared_outputs{};
  /// The initial value of each tensor that the model carries from one run to the next. The graph itself stays
  /// a pure function: its last `states.size()` inputs are their values before a run, and as many last outputs
  /// their values after it. Their types are static.
  std::vector<Constant> states{};
  /// Sentences about what the file asks for that its user may not expect.
  std::vector<std::string> warnings{};
  std::vector<MetadataEntry> metadata{};
  std::vector<BoardDifference> board_differences{};
  /// Empty unless the inputs may have other shapes than those in the graph.
  std::optional<OpenAxes> open_axes{};
  ModelDescription description{};
  /// All of the file's, and the one that the graph is.
  std::vector<SignatureNames> signatures{};
  std::optional<SignatureNames> signature{};
  /// For the first of `states`, which are variables. The same one has the same key in every signature.
  std::vector<std::string> state_keys{};

  /// The graph's name for the input that it or the signature calls `name`. Otherwise `name` itself.
  std::string input_named(const std::string& name) const;

  /// The output's shape in the graph, with what that leaves open from its declaration unless the two
  /// disagree.
  Shape described_output_shape(size_t index) const;
};

/// The format is recognised by content. `folder` is where ONNX external data may lie; a model that came from
/// memory has none. A model with unsupported operators is refused with all of them listed.
ModelFile read_model(const Bytes& bytes, const std::optional<DataFolder>& folder,
                     const EntryPoint& entry = {});

}  // namespace rq
