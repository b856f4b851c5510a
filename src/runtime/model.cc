#include "runtime/model.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "backends/cpu/cpu_backend.h"
#include "base/files.h"
#include "ir/type_inference.h"
#include "passes/control/control.h"
#include "runtime/backends.h"
#include "runtime/normalized_model.h"
#include "runtime/planner.h"
#include "runtime/resized_model.h"
#include "runtime/staged_graph.h"

namespace rq {
namespace {

Options resolved(Options options) {
  options.threads = thread_count_for(options.threads);
  return options;
}

std::vector<PortInfo> describe_ports(const Graph& graph, std::span<const Port> ports) {
  std::vector<PortInfo> infos;
  infos.reserve(ports.size());
  for (const Port& port : ports) infos.push_back({port.name, graph.type(port.value)});
  return infos;
}

EntryPoint running(const Options& options) {
  return {.signature = options.signature,
          .shares_state = true,
          .follows_given_shapes = options.follows_given_shapes};
}

bool needs_open_reading(const Graph& graph, std::span<const Input> inputs, Doubted doubted) {
  for (size_t i = 0; doubted == Doubted::dimension_names && i < inputs.size(); ++i) {
    const Shape& declared = graph.type(graph.inputs()[i].value).shape;
    if (declared.ranked() && !declared.may_equal(inputs[i].extents)) return false;
  }
  try {
    checked_inputs(graph, inputs);
    return false;
  } catch (const Error&) {
    return true;
  }
}

void add_signatures(std::vector<PortInfo>& ports, std::span<const Shape> signatures) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const Shape& shape = ports[i].type.shape;
    if (shape.is_static() && !signatures[i].is_static() && signatures[i].rank() == shape.rank())
      ports[i].signature = signatures[i];
  }
}

void add_signature_names(std::vector<PortInfo>& ports, std::span<const std::string> names) {
  for (size_t i = 0; i < std::min(ports.size(), names.size()); ++i) ports[i].signature_name = names[i];
}

}  // namespace

struct Model::OtherSignatures {
  Bytes file;
  std::mutex lock;
  std::map<std::string, std::shared_ptr<const Model>> loaded;
};

struct Model::OpenReading {
  /// The first call reads the file.
  const Model& model_like(const Model& first) {
    const std::lock_guard held(lock);
    if (!model) {
      Options options = first.options_;
      options.shapes.clear();
      model = std::make_unique<Model>(read_model(file, folder, {.doubted = options.doubted}), options);
    }
    // A name can decide a branch, and so whether a random operator is read.
    require(model->states_.size() == first.states_.size(),
            "the inputs differ on a dimension that they share by name");
    return *model;
  }

  Bytes file;
  std::optional<DataFolder> folder;
  std::mutex lock;
  std::unique_ptr<const Model> model;
};

std::shared_ptr<const Model> Model::load(const std::string& path, const Options& options) {
  const Bytes bytes = read_file(path, options.file_access);
  return in_context([&] { return escape(path); },
                    [&] { return load(bytes, options, DataFolder(path, options.file_access)); });
}

std::shared_ptr<const Model> Model::load(const Bytes& bytes, const Options& options,
                                         const std::optional<DataFolder>& folder) {
  ModelFile file = read_model(bytes, folder, running(options));
  const bool has_others = file.signatures.size() > (file.signature ? 1 : 0);
  Options own = options;
  own.shared_weights = has_others ? cpu::make_shared_weights() : nullptr;
  const auto model = std::make_shared<Model>(std::move(file), std::move(own));
  if (has_others) {
    model->others_ = std::make_unique<OtherSignatures>();
    model->others_->file = bytes;
  }
  if (options.doubted != Doubted::nothing) {
    model->open_ = std::make_unique<OpenReading>();
    model->open_->file = bytes;
    model->open_->folder = folder;
  }
  return model;
}

std::shared_ptr<const Model> Model::signature_of(const std::shared_ptr<const Model>& loaded,
                                                 const std::string& name) {
  if (name.empty() || std::ranges::count(loaded->signatures_, name, &SignatureNames::name) == 0) {
    const auto quoted = [](const SignatureNames& each) { return quote(each.name); };
    fail("the model has no signature {}; it has {}", quote(name),
         loaded->signatures_.empty() ? "none" : join(loaded->signatures_, ", ", quoted));
  }
  if (name == loaded->signature_name_) return loaded;
  OtherSignatures& others = *loaded->others_;
  const std::lock_guard held(others.lock);
  std::shared_ptr<const Model>& model = others.loaded[name];
  if (model) return model;
  Options options = loaded->options_;
  options.signature = name;
  options.shapes.clear();
  model = in_context([&] { return "signature " + quote(name); },
                     [&] {
                       return std::make_shared<const Model>(
                           read_model(others.file, std::nullopt, running(options)), options);
                     });
  return model;
}

Model::Model(ModelFile file, Options options)
    : options_(resolved(std::move(options))),
      format_(std::move(file.format)),
      metadata_(std::move(file.metadata)),
      board_differences_(std::move(file.board_differences)),
      initial_states_(file.states),
      state_keys_(std::move(file.state_keys)),
      description_(std::move(file.description)),
      signatures_(std::move(file.signatures)),
      signature_name_(file.signature ? file.signature->name : ""),
      backend_(make_backend(options_, warnings_)) {
  for (std::string& warning : file.warnings) warnings_.add(std::move(warning));
  normalize_for_running(file, options_);
  Graph& graph = file.graph;
  const std::span inputs(graph.inputs());
  const std::span outputs(graph.outputs());
  inputs_ = describe_ports(graph, inputs.first(inputs.size() - file.states.size()));
  outputs_ = describe_ports(graph, outputs.first(outputs.size() - file.states.size()));
  states_ = describe_ports(graph, inputs.last(file.states.size()));
  if (file.signature) {
    add_signature_names(inputs_, file.signature->inputs);
    add_signature_names(outputs_, file.signature->outputs);
  }
  for (size_t i = 0; i < file.declared_outputs.size(); ++i) {
    // Callers size buffers by a static shape, so one that the file merely declares is not trusted.
    if (Shape described = file.described_output_shape(i); !described.is_static())
      outputs_[i].type.shape = std::move(described);
  }
  if (options_.kv_cache) {
    cache_ = lay_out_cache(graph, *options_.kv_cache, inputs_, outputs_);
  } else if (file.open_axes && std::ranges::all_of(inputs_, &Type::is_static, &PortInfo::type)) {
    add_signatures(inputs_, file.open_axes->inputs);
    add_signatures(outputs_, file.open_axes->outputs);
    resized_ = std::make_unique<ResizedModel>(std::move(*file.open_axes), options_, warnings_);
  }
  staged_ = std::make_shared<const StagedGraph>(std::move(graph), *backend_);
  staged_->plan_fixed_stages();
}

Model::~Model() = default;

bool Model::is_resized_by(std::span<const Input> inputs) const {
  for (size_t i = 0; resized_ && i < std::min(inputs.size(), inputs_.size()); ++i) {
    if (!inputs_[i].type.shape.may_equal(inputs[i].extents)) return true;
  }
  return false;
}

std::shared_ptr<const StagedGraph> Model::staged_for(std::span<const Input> inputs) const {
  if (open_ && needs_open_reading(graph(), inputs, options_.doubted)) return open_->model_like(*this).staged_;
  if (!is_resized_by(inputs)) return staged_;
  for (size_t i = 0; const PortInfo& port : inputs_) {
    const Input& input = inputs[i++];
    require(port.open_shape().may_equal(input.extents), "input {}: expected {}{}, found {}{}",
            quote(port.name), port.type.dtype, port.open_shape(), input.dtype, input.extents);
  }
  return resized_->staged_for(inputs);
}

const Graph& Model::graph() const { return staged_->graph(); }

Graph Model::specialized(std::span<const Extents> input_shapes) const {
  assert(cache_.tensors.empty());
  require(input_shapes.size() == inputs_.size(), "expected {}, found {}",
          counted(inputs_.size(), "input shape"), input_shapes.size());
  std::vector<Input> inputs;
  inputs.reserve(inputs_.size() + states_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) inputs.push_back({inputs_[i].type.dtype, input_shapes[i]});
  for (const PortInfo& state : states_) inputs.push_back({state.type.dtype, state.type.extents()});
  Graph fixed = specialized_for(graph(), checked_inputs(graph(), inputs));
  resolve_control_flow(fixed);
  return fixed;
}

Graph Model::lowered(std::span<const Extents> input_shapes) const {
  Graph graph = specialized(input_shapes);
  require_static_types(graph);
  // This uses a separate back end, since the model's own may be planning on another thread.
  Warnings unheard;
  make_backend(options_, unheard)->lower(graph);
  return graph;
}

}  // namespace rq
