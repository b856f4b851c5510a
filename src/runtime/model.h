// A loaded model: immutable, and shared by any number of threads.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "base/bytes.h"
#include "base/warnings.h"
#include "formats/model_file.h"
#include "runtime/cache_layout.h"
#include "runtime/input.h"
#include "runtime/options.h"
#include "runtime/port_info.h"

namespace rq {

class ResizedModel;
class StagedGraph;

class Model {
 public:
  /// Reads, normalizes and, if the shapes of the inputs are known, plans.
  static std::shared_ptr<const Model> load(const std::string& path, const Options& options = {});
  static std::shared_ptr<const Model> load(const Bytes& bytes, const Options& options = {},
                                           const std::optional<DataFolder>& folder = std::nullopt);

  /// Another signature of a model that `load` returned, which is loaded when it is first asked for. It has
  /// the same options, but for the shapes.
  static std::shared_ptr<const Model> signature_of(const std::shared_ptr<const Model>& loaded,
                                                   const std::string& name);

  Model(ModelFile file, Options options);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();

  const std::vector<PortInfo>& inputs() const { return inputs_; }
  const std::vector<PortInfo>& outputs() const { return outputs_; }
  /// The tensors that a context carries from one run to the next. Callers neither give nor get them.
  const std::vector<PortInfo>& states() const { return states_; }
  /// Their values in a new context, and after a reset.
  const std::vector<Constant>& initial_states() const { return initial_states_; }
  const std::vector<std::string>& state_keys() const { return state_keys_; }
  /// Empty unless the options ask for a cache, whose ports are then in neither `inputs()` nor `outputs()`.
  const CacheLayout& cache() const { return cache_; }
  /// Whether a run depends on those before it.
  bool has_state() const { return !states_.empty() || !cache_.tensors.empty(); }
  /// All of the file's, and the name of this one, which is empty if it is none of them.
  const std::vector<SignatureNames>& signatures() const { return signatures_; }
  const std::string& signature_name() const { return signature_name_; }
  const ModelDescription& description() const { return description_; }
  const std::string& format() const { return format_; }
  const std::vector<MetadataEntry>& metadata() const { return metadata_; }
  const std::vector<BoardDifference>& board_differences() const { return board_differences_; }
  /// The options, with a `threads` of 0 replaced by the actual count.
  const Options& options() const { return options_; }
  std::string backend_description() const { return backend_->description(); }

  /// Whether some of these inputs differ from a default shape, so that the outputs' shapes may differ too.
  bool is_resized_by(std::span<const Input> inputs) const;

  /// The warnings from reading the file and from the plans made so far.
  std::vector<std::string> warnings() const { return warnings_.all(); }

  /// The normalized graph. Here and in the next two, each of `states()` adds a trailing input and output.
  const Graph& graph() const;
  /// The normalized graph for `inputs()` of these shapes, with its shape arithmetic resolved.
  Graph specialized(std::span<const Extents> input_shapes) const;
  /// That graph after the back end's own rewrites. Fails if a shape in it depends on data.
  Graph lowered(std::span<const Extents> input_shapes) const;

 private:
  friend class Context;

  /// For all the graph's inputs.
  std::shared_ptr<const StagedGraph> staged_for(std::span<const Input> inputs) const;

  Options options_;
  Warnings warnings_;
  std::string format_;
  std::vector<MetadataEntry> metadata_;
  std::vector<BoardDifference> board_differences_;
  std::vector<PortInfo> inputs_;
  std::vector<PortInfo> outputs_;
  std::vector<PortInfo> states_;
  std::vector<Constant> initial_states_;
  std::vector<std::string> state_keys_;
  CacheLayout cache_;
  ModelDescription description_;
  std::vector<SignatureNames> signatures_;
  std::string signature_name_;
  /// Null unless `load` has found signatures.
  struct OtherSignatures;
  std::unique_ptr<OtherSignatures> others_;
  /// Null unless `load` was told to doubt the shapes of the inputs.
  struct OpenReading;
  std::unique_ptr<OpenReading> open_;
  std::unique_ptr<Backend> backend_;
  /// Null unless the inputs have default shapes and open axes.
  std::unique_ptr<ResizedModel> resized_;
  std::shared_ptr<const StagedGraph> staged_;
};

}  // namespace rq
