// The C interface. It checks what a C caller can get wrong, and lets no exception out.
#include <requant/requant.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <new>

#include "api/described_ports.h"
#include "base/checked.h"
#include "base/float_environment.h"
#include "runtime/signature_contexts.h"

struct requant_model {
  explicit requant_model(const std::shared_ptr<const rq::Model>& first) : requant_model(first, first) {}
  requant_model(std::shared_ptr<const rq::Model> first, std::shared_ptr<const rq::Model> signature)
      : loaded(std::move(first)),
        model(std::move(signature)),
        inputs(model->inputs()),
        outputs(model->outputs()) {
    const rq::ModelDescription& about = model->description();
    metadata = {about.text.c_str(),       about.producer.c_str(),         about.producer_version.c_str(),
                about.domain.c_str(),     about.version ? 1 : 0,          about.version.value_or(0),
                about.graph_name.c_str(), about.graph_description.c_str()};
    for (const auto& [name, value] : model->metadata())
      entries.push_back({name.c_str(), value.data(), value.size()});
  }

  /// The signature that the file was loaded with, which keeps the others.
  std::shared_ptr<const rq::Model> loaded;
  std::shared_ptr<const rq::Model> model;
  rq::api::DescribedPorts inputs;
  rq::api::DescribedPorts outputs;
  requant_metadata metadata{};
  std::vector<requant_metadata_entry> entries;
  /// Those that have been asked for, so that their text stays where it is.
  mutable std::map<size_t, std::string> warnings;
  mutable std::mutex warnings_lock;
};

namespace rq::api {

/// What a context keeps for one signature.
struct SignatureCall {
  explicit SignatureCall(Context& of)
      : context(of),
        inputs(of.model().inputs().size()),
        output_data(of.model().outputs().size()),
        outputs(of.model().outputs()) {}

  Context& context;
  std::vector<Input> inputs;
  std::vector<void*> output_data;
  DescribedPorts outputs;
};

}  // namespace rq::api

struct requant_context {
  explicit requant_context(const requant_model& of)
      : loaded(of.loaded), chosen(&calls.emplace_back(contexts.of(of.model))) {}

  void choose(std::string_view name) {
    for (rq::api::SignatureCall& call : calls) {
      if (name.empty() || call.context.model().signature_name() != name) continue;
      chosen = &call;
      return;
    }
    chosen = &calls.emplace_back(contexts.of(rq::Model::signature_of(loaded, std::string(name))));
  }

  std::shared_ptr<const rq::Model> loaded;
  rq::SignatureContexts contexts;
  std::list<rq::api::SignatureCall> calls;
  rq::api::SignatureCall* chosen;
};

namespace rq::api {
namespace {

class OutputTooSmall : public Error {
 public:
  using Error::Error;
};

constexpr const char* out_of_memory = "out of memory";
thread_local std::string last_message;
thread_local const char* last_error = "";

requant_status failure(requant_status status, const char* message) noexcept {
  try {
    last_error = last_message.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = out_of_memory;
  }
  return status;
}

requant_status guarded(FunctionRef<void()> body) noexcept {
  const DefaultFloatEnvironment environment;
  try {
    body();
    return REQUANT_OK;
  } catch (const OutputTooSmall& error) {
    return failure(REQUANT_OUTPUT_TOO_SMALL, error.what());
  } catch (const std::bad_alloc&) {
    return failure(REQUANT_OUT_OF_MEMORY, out_of_memory);
  } catch (const std::exception& error) {
    return failure(REQUANT_FAILED, error.what());
  } catch (...) {
    return failure(REQUANT_FAILED, "an unknown exception");
  }
}

template <class T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) fail("{} is NULL", name);
  return pointer;
}

/// Stores what `make` returns in `*handle`, or null if it fails.
template <class Handle, class Make>
requant_status create(Handle** handle, const Make& make) {
  return guarded([&] {
    *not_null(handle, "the place for the result") = nullptr;
    *handle = make();
  });
}

CacheOptions cache_options_from(const requant_options& given) {
  CacheOptions cache{given.kv_capacity};
  for (const char* const* each = given.kv_pairs; each != nullptr && *each != nullptr; each += 2)
    cache.pairs.emplace_back(each[0], not_null(each[1], "the output of the cache's last pair"));
  return cache;
}

Options options_from(const requant_options* given) {
  Options options;
  if (given == nullptr) return options;
  // A program that was built with an earlier header passes a struct without the later fields.
  const bool has_all_fields = given->size == sizeof(requant_options);
  require(
      has_all_fields || given->size == offsetof(requant_options, map_file),
      "expected options of size {}, found {}; start from REQUANT_OPTIONS_INIT, with a header no newer than "
      "the library",
      sizeof(requant_options), given->size);
  options.threads = given->threads;
  if (given->backend != nullptr) options.backend = given->backend;
  if (given->isa != nullptr) options.isa = given->isa;
  if (given->min_partition_macs >= 0) options.min_partition_macs = given->min_partition_macs;
  options.no_fallback = given->no_fallback != 0;
  for (const char* const* each = given->backend_options; each != nullptr && *each != nullptr; ++each)
    options.settings.add(*each);
  if (!has_all_fields) return options;
  if (given->map_file != 0) options.file_access = FileAccess::map;
  if (given->signature != nullptr) options.signature = given->signature;
  if (given->kv_cache != 0) options.kv_cache = cache_options_from(*given);
  options.last_logits = given->last_logits != 0;
  options.int8_activations = given->int8_activations != 0;
  return options;
}

uintptr_t address_of(const void* data) { return reinterpret_cast<uintptr_t>(data); }

void check_buffer(const void* data, size_t bytes, DType dtype) {
  if (data == nullptr && bytes > 0) fail("its data is NULL");
  if (address_of(data) % static_cast<uintptr_t>(bytes_of(dtype)) != 0) {
    fail("{} data must be aligned to {} bytes", dtype, bytes_of(dtype));
  }
}

Input checked_input(const requant_input& given, const Type& declared) {
  Input input{dtype_of_public_type(given.type), {}, given.data};
  if (input.dtype == DType::unknown) fail("{} is not a type", static_cast<int>(given.type));
  if (declared.dtype != DType::unknown && input.dtype != declared.dtype) {
    fail("expected {} data, found {}", declared.dtype, input.dtype);
  }
  if (given.shape == nullptr) {
    if (!declared.shape.is_static()) fail("it needs a shape, since the model's is {}", declared.shape);
    input.extents = declared.extents();
  } else {
    if (given.rank < 0) fail("its rank is {}", given.rank);
    for (int axis = 0; axis < given.rank; ++axis) input.extents.push_back(Dim(given.shape[axis]).extent());
  }
  const int64_t needed = checked_mul(input.extents.product(), bytes_of(input.dtype));
  if (std::cmp_not_equal(needed, given.bytes)) {
    fail("{}{} takes {} bytes, found {}", input.dtype, input.extents, needed, given.bytes);
  }
  check_buffer(given.data, given.bytes, input.dtype);
  if (input.dtype == DType::boolean || bits_of(input.dtype) == 4) {
    const IntegerRange range = range_of(input.dtype);
    for (const uint8_t byte : std::span(static_cast<const uint8_t*>(given.data), given.bytes)) {
      const int value = range.min < 0 ? static_cast<int8_t>(byte) : byte;
      if (!range.contains(value))
        fail("expected {} values from {} to {}, found {}", input.dtype, range.min, range.max, value);
    }
  }
  return input;
}

void check_output(const requant_output& output, const Type& type, std::span<const requant_input> inputs,
                  std::span<const requant_output> earlier) {
  check_buffer(output.data, output.bytes, type.dtype);
  const auto overlaps = [&](const auto& other) {
    return std::max(address_of(output.data), address_of(other.data)) <
           std::min(address_of(output.data) + output.bytes, address_of(other.data) + other.bytes);
  };
  if (std::any_of(inputs.begin(), inputs.end(), overlaps)) fail("it overlaps an input");
  if (std::any_of(earlier.begin(), earlier.end(), overlaps)) fail("it overlaps another output");
}

template <class T>
std::span<const T> entries(const T* first, size_t count, size_t expected, const char* noun) {
  if (count != expected) fail("expected {}, found {}", counted(expected, noun), count);
  if (first == nullptr && count > 0) fail("the list of {}s is NULL", noun);
  return {first, count};
}

int64_t index_named(std::span<const PortInfo> ports, const char* name) {
  const std::optional<size_t> index = name != nullptr ? port_named(ports, name) : std::nullopt;
  return index ? static_cast<int64_t>(*index) : -1;
}

void run(SignatureCall& self, std::span<const requant_input> inputs,
         std::span<const requant_output> outputs) {
  const Model& model = self.context.model();
  for (size_t i = 0; i < inputs.size(); ++i) {
    self.inputs[i] = in_context([&] { return "input " + quote(model.inputs()[i].name); },
                                [&] { return checked_input(inputs[i], model.inputs()[i].type); });
  }
  const std::span<const Type> types = self.context.bind(self.inputs);
  for (size_t i = 0; i < outputs.size(); ++i) self.outputs.set_type(i, types[i]);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto place = [&] { return "output " + quote(model.outputs()[i].name); };
    const int64_t needed = self.outputs.at(i)->bytes;
    if (std::cmp_less(outputs[i].bytes, needed)) {
      throw OutputTooSmall(rq::format("{}: {} takes {} bytes, found room for {}", place(), types[i], needed,
                                      outputs[i].bytes));
    }
    in_context(place, [&] { check_output(outputs[i], types[i], inputs, outputs.first(i)); });
    self.output_data[i] = outputs[i].data;
  }
  self.context.run(self.output_data);
}

}  // namespace
}  // namespace rq::api

namespace api = rq::api;

const char* requant_version() { return REQUANT_VERSION; }

const char* requant_last_error() { return api::last_error; }

requant_status requant_model_load_file(const char* path, const requant_options* options,
                                       requant_model** model) {
  return api::create(model, [&] {
    return new requant_model(rq::Model::load(api::not_null(path, "the path"), api::options_from(options)));
  });
}

requant_status requant_model_load_memory(const void* data, size_t bytes, const requant_options* options,
                                         requant_model** model) {
  return api::create(model, [&] {
    const rq::Bytes content =
        bytes > 0 ? rq::Bytes::copy_of(api::not_null(data, "the data"), bytes) : rq::Bytes();
    return new requant_model(rq::Model::load(content, api::options_from(options)));
  });
}

void requant_model_free(requant_model* model) { delete model; }

size_t requant_model_input_count(const requant_model* model) {
  return model != nullptr ? model->inputs.size() : 0;
}

size_t requant_model_output_count(const requant_model* model) {
  return model != nullptr ? model->outputs.size() : 0;
}

const requant_tensor_info* requant_model_input(const requant_model* model, size_t index) {
  return model != nullptr ? model->inputs.at(index) : nullptr;
}

const requant_tensor_info* requant_model_output(const requant_model* model, size_t index) {
  return model != nullptr ? model->outputs.at(index) : nullptr;
}

int64_t requant_model_input_index(const requant_model* model, const char* name) {
  return model != nullptr ? api::index_named(model->model->inputs(), name) : -1;
}

int64_t requant_model_output_index(const requant_model* model, const char* name) {
  return model != nullptr ? api::index_named(model->model->outputs(), name) : -1;
}

const requant_metadata* requant_model_metadata(const requant_model* model) {
  return model != nullptr ? &model->metadata : nullptr;
}

const requant_metadata_entry* requant_model_metadata_entry(const requant_model* model, size_t index) {
  return model != nullptr && index < model->entries.size() ? &model->entries[index] : nullptr;
}

const char* requant_model_signature_name(const requant_model* model, size_t index) {
  if (model == nullptr || index >= model->model->signatures().size()) return nullptr;
  return model->model->signatures()[index].name.c_str();
}

requant_status requant_model_signature(const requant_model* model, const char* name,
                                       requant_model** signature) {
  return api::create(signature, [&] {
    const std::shared_ptr<const rq::Model>& loaded = api::not_null(model, "the model")->loaded;
    return new requant_model(loaded, rq::Model::signature_of(loaded, api::not_null(name, "the name")));
  });
}

const char* requant_model_warning(const requant_model* model, size_t index) {
  const char* text = nullptr;
  if (model == nullptr) return text;
  api::guarded([&] {
    const std::vector<std::string> all = model->model->warnings();
    const std::lock_guard held(model->warnings_lock);
    if (index < all.size()) text = model->warnings.try_emplace(index, all[index]).first->second.c_str();
  });
  return text;
}

requant_status requant_context_create(const requant_model* model, requant_context** context) {
  return api::create(context, [&] { return new requant_context(*api::not_null(model, "the model")); });
}

void requant_context_free(requant_context* context) { delete context; }

requant_status requant_context_choose_signature(requant_context* context, const char* name) {
  return api::guarded(
      [&] { api::not_null(context, "the context")->choose(api::not_null(name, "the name")); });
}

requant_status requant_context_run(requant_context* context, const requant_input* inputs, size_t input_count,
                                   const requant_output* outputs, size_t output_count) {
  return api::guarded([&] {
    api::SignatureCall& self = *api::not_null(context, "the context")->chosen;
    api::run(self, api::entries(inputs, input_count, self.inputs.size(), "input"),
             api::entries(outputs, output_count, self.outputs.size(), "output"));
  });
}

const requant_tensor_info* requant_context_output(const requant_context* context, size_t index) {
  return context != nullptr ? context->chosen->outputs.at(index) : nullptr;
}

requant_status requant_context_reset(requant_context* context) {
  return api::guarded([&] { api::not_null(context, "the context")->contexts.reset(); });
}

int64_t requant_context_cached_tokens(const requant_context* context) {
  return context != nullptr ? context->chosen->context.cached_tokens() : 0;
}

requant_status requant_context_rewind(requant_context* context, int64_t tokens) {
  return api::guarded([&] { api::not_null(context, "the context")->chosen->context.rewind(tokens); });
}
