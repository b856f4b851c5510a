#include "formats/tflite/reader.h"

#include <algorithm>
#include <utility>

#include "formats/tflite/operators.h"
#include "formats/tflite/resources.h"
#include "formats/tflite/signatures.h"

namespace rq {
namespace tflite {
namespace {

class Reader {
 public:
  Reader(File file, const EntryPoint& entry) : file_(std::move(file)), entry_(entry) {}

  /// `shapes`, unless empty, has one for each input, in place of the stored one.
  ModelFile read(std::span<const Shape> shapes = {}) && {
    const bool shares_state = prepare_resources();
    read_inputs(shapes);
    read_operators(values_);
    reading_.unsupported.report();
    for (const int32_t tensor : span_of(file_.main().outputs()))
      reading_.graph.add_output(file_.name_of(tensor), values_.read(tensor));
    if (shares_state) reading_.variables.keep_written_resources();
    auto [states, keys] = reading_.variables.finish();
    // A signature may do nothing but set variables for the others.
    require(length_of(file_.main().outputs()) > 0 || (shares_state && !states.empty()),
            "the model has no outputs");
    reading_.graph.prune_and_sort();
    ModelFile model{.graph = std::move(reading_.graph),
                    .format = "TFLite",
                    .states = std::move(states),
                    .metadata = read_metadata(),
                    .board_differences = file_.board_differences(),
                    .description = {flatbuffers::GetString(file_.model().description())},
                    .state_keys = std::move(keys)};
    describe_signatures(file_, entry_.signature, model);
    return model;
  }

 private:
  /// Says whether other subgraphs run on the same state. All then start from what each one's CALL_ONCE gives.
  bool prepare_resources() {
    const std::vector<uint32_t> entries = entry_subgraphs(file_.model());
    if (!entry_.shares_state || entries.size() == 1) {
      note_written_resources(reading_, file_.main_index());
      return false;
    }
    for (const uint32_t entry : entries) {
      for (const int32_t initializer : note_written_resources(reading_, entry))
        initialize_resources(reading_, initializer);
    }
    return true;
  }

  /// Neither runtime needs an entry to run the model, so one whose buffer is missing is left out.
  std::vector<MetadataEntry> read_metadata() {
    std::vector<MetadataEntry> entries;
    for (flatbuffers::uoffset_t i = 0; i < length_of(file_.model().metadata()); ++i) {
      const schema::Metadata& entry = *file_.model().metadata()->Get(i);
      if (entry.buffer() >= length_of(file_.model().buffers())) continue;
      entries.push_back({flatbuffers::GetString(entry.name()), file_.buffer(entry.buffer())});
      // Those who show the values copy them.
      file_.charge(length_of(entry.name()) + std::ssize(entries.back().value));
    }
    return entries;
  }

  void read_inputs(std::span<const Shape> shapes) {
    for (size_t i = 0; const int32_t tensor : span_of(file_.main().inputs())) {
      try {
        values_.define_input(tensor, shapes.empty() ? Shape() : shapes[i++]);
      } catch (const Unsupported& reason) {
        reading_.unsupported.add({file_.name_of(tensor), "input"}, reason.diagnostic.reason);
      }
    }
  }

  File file_;
  const EntryPoint& entry_;
  Reading reading_{file_};
  TensorValues values_{reading_};
};

ModelFile read_subgraph(File file, const EntryPoint& entry) {
  const std::span<const int32_t> inputs = span_of(file.main().inputs());
  const auto is_open = [&](int32_t tensor) {
    return file.tensor(tensor).open_shape() != nullptr && !file.signature_of(tensor).is_static();
  };
  if (std::ranges::none_of(inputs, is_open)) return Reader(std::move(file), entry).read();
  file.charge(2048 * (std::ssize(inputs) + length_of(file.main().outputs())));
  OpenAxes axes;
  for (const int32_t tensor : inputs) {
    axes.inputs.push_back(file.signature_of(tensor));
    axes.stored.emplace_back(extents_of(file.tensor(tensor).shape()));
  }
  for (const int32_t tensor : span_of(file.main().outputs()))
    axes.outputs.push_back(file.signature_of(tensor));
  axes.read = [file = std::move(file), entry](std::span<const Shape> shapes) {
    return Reader(file, entry).read(shapes);
  };
  return at_stored_shapes(std::move(axes));
}

}  // namespace
}  // namespace tflite

bool is_tflite(const Bytes& bytes) {
  return bytes.size() >= 8 && bytes.text().substr(4, 4) == tflite::schema::ModelIdentifier();
}

ModelFile read_tflite(const Bytes& bytes, const EntryPoint& entry) {
  require(is_tflite(bytes), "not a TFLite file: it lacks the identifier TFL3");
  tflite::File file(bytes);
  file.choose(tflite::subgraph_of_signature(file.model(), entry.signature));
  if (!entry.follows_given_shapes) return tflite::read_subgraph(std::move(file), entry);
  try {
    tflite::File following = file;
    following.follow_given_shapes();
    return tflite::read_subgraph(std::move(following), entry);
  } catch (const Error&) {
    // Some operators need a fixed shape. If that was not the cause, this fails too.
    ModelFile model = tflite::read_subgraph(std::move(file), entry);
    model.warnings.emplace_back(
        "a shape that an input's values decide is taken to be the one that the file declares, since a later "
        "operator needs it fixed");
    return model;
  }
}

}  // namespace rq
