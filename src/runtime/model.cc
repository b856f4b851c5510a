#include "runtime/model.h"

#include "base/files.h"
#include "base/thread_pool.h"
#include "ir/solver.h"
#include "runtime/backends.h"
#include "runtime/normalized_model.h"
#include "runtime/planner.h"

namespace rq {
namespace {

Options resolved(Options options) {
  require(options.threads >= 0 && options.threads <= limits::threads,
          "expected between 0 and {} threads, found {}", limits::threads, options.threads);
  if (options.threads == 0) options.threads = std::min(available_cores(), limits::threads);
  return options;
}

std::vector<PortInfo> describe_ports(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<PortInfo> infos;
  infos.reserve(ports.size());
  for (const Port& port : ports) infos.push_back({port.name, graph.type(port.value)});
  return infos;
}

/// What inference left open, from the file's declaration, unless the two disagree. Callers size buffers by a
/// static shape, so only inference may give one.
Shape described_shape(const Shape& inferred, const Shape& declared) {
  const bool agree =
      !inferred.ranked() ||
      std::equal(inferred.dims().begin(), inferred.dims().end(), declared.dims().begin(),
                 declared.dims().end(), [](const Dim& a, const Dim& b) { return a.may_equal(b); });
  const Shape merged = agree ? unify(inferred, declared) : inferred;
  return merged.is_static() ? inferred : merged;
}

std::vector<Input> inputs_without_data(const std::vector<PortInfo>& ports, std::span<const Extents> shapes) {
  require(shapes.size() == ports.size(), "expected {}, found {}", counted(ports.size(), "input shape"),
          shapes.size());
  std::vector<Input> inputs;
  inputs.reserve(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) inputs.push_back({ports[i].type.element, shapes[i]});
  return inputs;
}

}  // namespace

std::shared_ptr<const Model> Model::load(const std::string& path, const Options& options) {
  const Bytes bytes = read_file(path);
  return in_context(
      [&] { return escape(path); },
      [&] { return std::make_shared<const Model>(read_model(bytes, folder_of(path)), options); });
}

std::shared_ptr<const Model> Model::load(const Bytes& bytes, const Options& options) {
  return std::make_shared<const Model>(read_model(bytes, std::nullopt), options);
}

Model::Model(ModelFile file, Options options)
    : options_(resolved(std::move(options))),
      format_(std::move(file.format)),
      backend_(make_backend(options_, warnings_)) {
  for (std::string& warning : file.warnings) warnings_.add(std::move(warning));
  normalize_model(file, options_.shapes);
  Graph& graph = file.graph;
  inputs_ = describe_ports(graph, graph.inputs());
  outputs_ = describe_ports(graph, graph.outputs());
  for (size_t i = 0; i < file.declared_outputs.size(); ++i) {
    outputs_[i].type.shape = described_shape(outputs_[i].type.shape, file.declared_outputs[i]);
  }
  planner_ = std::make_unique<Planner>(std::move(graph), *backend_);
  if (!planner_->is_fixed()) return;

  std::vector<Extents> shapes;
  shapes.reserve(inputs_.size());
  for (const PortInfo& input : inputs_) shapes.push_back(input.type.extents());
  planner_->plan(inputs_without_data(inputs_, shapes));
}

Model::~Model() = default;

const Graph& Model::graph() const { return planner_->graph(); }

Graph Model::specialized(std::span<const Extents> input_shapes) const {
  return planner_->specialize(inputs_without_data(inputs_, input_shapes));
}

Graph Model::lowered(std::span<const Extents> input_shapes) const {
  Graph graph = specialized(input_shapes);
  require_static_types(graph);
  // A back end of its own, since the model's may be planning on another thread.
  Warnings unheard;
  make_backend(options_, unheard)->lower(graph);
  return graph;
}

}  // namespace rq
