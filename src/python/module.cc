// requant._core, the private native half of the Python package. python/requant is the public half.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "base/files.h"
#include "formats/tflite/reader.h"
#include "python/arguments.h"
#include "python/arrays.h"
#include "python/context_pool.h"
#include "python/native_call.h"
#include "python/options.h"
#include "python/tflite_file.h"
#include "python/tools.h"
#include "tools/inputs/convert_values.h"

namespace rq::python {
namespace {

nb::object describe(const Shape& shape) {
  if (!shape.ranked()) return nb::none();
  nb::list dims;
  for (const Dim& dim : shape.dims()) {
    if (dim.known()) {
      dims.append(dim.extent());
    } else {
      dims.append(dim.name().empty() ? nb::none() : nb::cast(escape(dim.name())));
    }
  }
  return nb::tuple(dims);
}

nb::bytes bytes_from(std::string_view text) { return nb::bytes(text.data(), text.size()); }

nb::list describe(const std::vector<PortInfo>& ports) {
  nb::list described;
  for (const auto& [name, type, signature, signature_name] : ports) {
    const Quantization& quantization = type.quantization;
    described.append(nb::make_tuple(bytes_from(name), dtype_of(type.dtype), describe(type.shape),
                                    quantization ? quantization.scales() : std::vector<float>(),
                                    quantization ? quantization.zero_points() : std::vector<int32_t>(),
                                    quantization.axis(), quantization.is_blocked() ? quantization.block() : 0,
                                    describe(signature.ranked() ? signature : type.shape),
                                    bytes_from(signature_name)));
  }
  return described;
}

nb::tuple metadata_of(const Model& model) {
  const ModelDescription& about = model.description();
  nb::list texts;
  for (const std::string* text : {&about.text, &about.producer, &about.producer_version, &about.domain,
                                  &about.graph_name, &about.graph_description})
    texts.append(bytes_from(*text));
  nb::list entries;
  for (const auto& [name, value] : model.metadata())
    entries.append(nb::make_tuple(bytes_from(name), bytes_from(value.text())));
  return nb::make_tuple(texts, about.version, entries);
}

nb::list signature_names(const Model& model) {
  nb::list names;
  for (const SignatureNames& signature : model.signatures()) names.append(bytes_from(signature.name));
  return names;
}

/// What the signatures of one loaded model share.
struct LoadedFile {
  LoadedFile(Bytes bytes, const std::optional<DataFolder>& folder, const Options& options)
      : content(std::move(bytes)),
        model(without_gil([&] { return Model::load(content, options, folder); })) {}

  Bytes content;
  std::shared_ptr<const Model> model;
  ContextPool contexts;
};

/// New arrays that a run writes straight into.
class Results {
 public:
  explicit Results(std::span<const Type> types) : types_(types) {
    data_.reserve(types.size());
    for (const Type& type : types) {
      const OutputArray output = new_array(type);
      arrays_.append(output.array);
      data_.push_back(output.data);
    }
  }

  std::span<void* const> data() const { return data_; }

  nb::list finish(bool dequantize) {
    for (size_t index = 0; dequantize && index < types_.size(); ++index) {
      if (!types_[index].quantization) continue;
      const Tensor reals = dequantized(tensor_over(types_[index], data_[index]));
      const OutputArray output = new_array(reals.type());
      std::copy_n(reals.bytes().data(), reals.bytes().size(), static_cast<std::byte*>(output.data));
      arrays_[index] = output.array;
    }
    return std::move(arrays_);
  }

 private:
  std::span<const Type> types_;
  nb::list arrays_;
  std::vector<void*> data_;
};

class NativeModel {
 public:
  NativeModel(Bytes content, const std::optional<DataFolder>& folder, const Options& options)
      : NativeModel(std::make_shared<LoadedFile>(std::move(content), folder, options), nullptr) {}

  /// Without a `signature`, it is the one that was loaded.
  NativeModel(std::shared_ptr<LoadedFile> file, std::shared_ptr<const Model> signature)
      : file_(std::move(file)), model_(signature ? std::move(signature) : file_->model) {
    for (const PortInfo& output : model().outputs()) {
      if (output.type.is_static()) fixed_outputs_.push_back(output.type);
    }
  }

  const Model& model() const { return *model_; }
  void reset() { file_->contexts.reset(); }
  int64_t cached_tokens() { return file_->contexts.borrow(true)->of(model_).cached_tokens(); }
  void rewind(int64_t tokens) { file_->contexts.borrow(true)->of(model_).rewind(tokens); }

  NativeModel* signature(const nb::bytes& name) const {
    const std::string text(name.c_str(), name.size());
    return new NativeModel(file_, without_gil([&] { return Model::signature_of(file_->model, text); }));
  }

  nb::list run(const nb::list& arrays, bool dequantize, std::string_view values) {
    const DefaultFloatEnvironment floats;
    const Arguments arguments(model().inputs(), arrays, values_named(values));
    // Inputs in the wrong units already show on the first run, so later runs skip the cost of this check.
    if (!has_run_) arguments.warn_of_saturation(model());
    const ContextPool::Loan loan = file_->contexts.borrow(model().has_state());
    Context* const context = &loan->of(model_);
    const auto bind = [&] { return context->bind(arguments.inputs()); };
    // Taking the GIL back can mean a long wait, so it is given up only once where the outputs are known
    // ahead.
    const bool fixed =
        fixed_outputs_.size() == model().outputs().size() && !model().is_resized_by(arguments.inputs());
    Results results(fixed ? std::span<const Type>(fixed_outputs_) : without_gil(bind));
    without_gil([&] {
      if (fixed) require_same_sizes(bind());
      context->run(results.data());
    });
    has_run_ = true;
    return results.finish(dequantize);
  }

  /// The shapes that a run on these arrays would give. The state stays as it is.
  nb::list output_shapes(const nb::list& arrays) {
    const Arguments arguments(model().inputs(), arrays, Values::by_type);
    const ContextPool::Loan loan = file_->contexts.borrow(model().has_state());
    Context& context = loan->of(model_);
    nb::list shapes;
    for (const Type& type : without_gil([&] { return context.bind(arguments.inputs()); }))
      shapes.append(describe(type.shape));
    return shapes;
  }

  /// The file's bytes, or None if the model needs other files too.
  nb::object content() const {
    const Bytes& bytes = file_->content;
    try {
      if (!is_tflite(bytes)) without_gil([&] { read_model(bytes, std::nullopt); });
    } catch (const Error&) {
      return nb::none();
    }
    return bytes_from(bytes.text());
  }

 private:
  void require_same_sizes(std::span<const Type> bound) const {
    for (size_t index = 0; index < bound.size(); ++index) {
      const Type& declared = fixed_outputs_[index];
      if (bound[index].dtype != declared.dtype || bound[index].shape != declared.shape) {
        fail("output {} is declared as {}, but is {}", index, declared, bound[index]);
      }
    }
  }

  std::shared_ptr<LoadedFile> file_;
  std::shared_ptr<const Model> model_;
  std::vector<Type> fixed_outputs_;
  /// Guarded by the GIL.
  bool has_run_ = false;
};

NativeModel* load_file(const nb::bytes& path, const Options& options) {
  const std::string name = path_of(path);
  const Bytes content = without_gil([&] { return read_file(name, options.file_access); });
  return in_context([&] { return escape(name); },
                    [&] { return new NativeModel(content, DataFolder(name, options.file_access), options); });
}

NativeModel* load_bytes(const nb::bytes& content, const Options& options) {
  return new NativeModel(Bytes::copy_of(content.data(), content.size()), std::nullopt, options);
}

void define(nb::module_& module) {
  import_numpy();
  NativeCall::find_main_thread();
  module.attr("__version__") = REQUANT_VERSION;

  const nb::exception<Error> error(module, "Error");
  error.attr("__doc__") = "A bad model or input, or a failed run. The message names the cause.";

  define_options(module);
  define_tools(module);
  define_tflite_file(module);
  module.def("load_file", load_file);
  module.def("load_bytes", load_bytes);
  nb::class_<NativeModel>(module, "Model")
      .def("inputs", [](const NativeModel& self) { return describe(self.model().inputs()); })
      .def("outputs", [](const NativeModel& self) { return describe(self.model().outputs()); })
      .def("warnings", [](const NativeModel& self) { return self.model().warnings(); })
      .def("metadata", [](const NativeModel& self) { return metadata_of(self.model()); })
      .def("signatures", [](const NativeModel& self) { return signature_names(self.model()); })
      .def("signature_name",
           [](const NativeModel& self) { return bytes_from(self.model().signature_name()); })
      .def("signature", &NativeModel::signature)
      .def("run", &NativeModel::run)
      .def("output_shapes", &NativeModel::output_shapes)
      .def("reset", &NativeModel::reset)
      .def("cached_tokens", &NativeModel::cached_tokens)
      .def("rewind", &NativeModel::rewind)
      .def("content", &NativeModel::content);
}

}  // namespace
}  // namespace rq::python

NB_MODULE(_core, module) {
  // Models that are still alive at exit, such as a worker's, are no leak worth a warning.
  nanobind::set_leak_warnings(false);
  rq::python::define(module);
}
