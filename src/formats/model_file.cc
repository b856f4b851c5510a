#include "formats/model_file.h"

#include <algorithm>
#include <array>

#include "formats/onnx/description.h"
#include "formats/onnx/reader.h"
#include "formats/random_state.h"
#include "formats/tflite/reader.h"

namespace rq {
namespace {

using namespace std::string_view_literals;

/// A kind of file that people mistake for a model.
struct Lookalike {
  size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr std::array lookalikes = {
    Lookalike{0, "version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the model itself"},
    Lookalike{0, "PK\3\4",
              "a zip archive, such as a PyTorch or Keras checkpoint; export or unpack the model"},
    Lookalike{0, "\x80\2\x8a", "a PyTorch checkpoint; export it to ONNX"},
    Lookalike{0, "\x80\4\x95", "a Python pickle"},
    Lookalike{0, "\x89HDF\r\n", "an HDF5 file, such as a Keras model; convert it to TFLite"},
    Lookalike{0, "GGUF", "a GGUF file"},
    Lookalike{5, "\0\0\0{\""sv, "a safetensors file, which holds weights but no graph"},
    Lookalike{4, "ORTM", "a model in ONNX Runtime's ORT format; use the .onnx file that it was made from"},
    Lookalike{4, "ET12", "an ExecuTorch program"},
    Lookalike{0, "\x93NUMPY", "a NumPy array"},
    Lookalike{0, "\x1f\x8b", "a gzip archive; unpack it"},
    Lookalike{257, "ustar\0"sv, "a tar archive; unpack it"},
    Lookalike{257, "ustar  \0"sv, "a tar archive; unpack it"},
    Lookalike{0, "\x89PNG", "a PNG picture"},
    Lookalike{0, "\xff\xd8\xff", "a JPEG picture"},
    Lookalike{0, "BM", "a BMP picture"},
    Lookalike{0, "GIF8", "a GIF picture"},
    Lookalike{0, "\177ELF", "a program or library"},
};

/// Empty unless the file starts as text.
std::string_view describe_text(std::string_view content) {
  const std::string_view start = content.substr(0, 256);
  const auto is_text = [](unsigned char c) { return c >= ' ' || c == '\n' || c == '\r' || c == '\t'; };
  if (!std::all_of(start.begin(), start.end(), is_text)) return {};
  const std::string_view words = start.substr(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  if (words.starts_with("<?xml")) return "an XML document";
  if (words.starts_with('<')) return "an HTML page, which a failed download often leaves";
  return words.starts_with('{') ? "a JSON document" : "text";
}

/// Empty if it is nothing that we know.
std::string_view describe_foreign(std::string_view content) {
  for (const Lookalike& kind : lookalikes) {
    if (content.substr(std::min(kind.offset, content.size())).starts_with(kind.magic))
      return kind.description;
  }
  return describe_text(content);
}

}  // namespace

Shape ModelFile::described_output_shape(size_t index) const {
  const Shape& inferred = graph.type(graph.outputs()[index].value).shape;
  if (index >= declared_outputs.size()) return inferred;
  const Shape& declared = declared_outputs[index];
  return !inferred.ranked() || inferred.may_equal(declared) ? unify(declared, inferred) : inferred;
}

std::string ModelFile::input_named(const std::string& name) const {
  if (!signature || name.empty() || std::ranges::count(graph.inputs(), name, &Port::name) != 0) return name;
  const auto found = std::ranges::find(signature->inputs, name);
  return found == signature->inputs.end() ? name : graph.inputs()[found - signature->inputs.begin()].name;
}

ModelFile read_model(const Bytes& bytes, const std::optional<DataFolder>& folder, const EntryPoint& entry) {
  limits::check_environment();
  require(!bytes.empty(), "expected an ONNX or TFLite model, but the file is empty");
  if (is_tflite(bytes)) return read_tflite(bytes, entry);
  const std::string_view foreign = describe_foreign(bytes.text());
  require(foreign.empty(), "expected an ONNX or TFLite model, but this looks like {}", foreign);
  if (is_onnx(bytes)) {
    require(entry.signature.empty(), "the model has no signature {}; only TFLite files have signatures",
            quote(entry.signature));
    ModelFile model = read_onnx(bytes, folder, entry.doubted);
    model.description = onnx::read_description(bytes.text());
    add_random_state(model);
    return model;
  }
  require(bytes.size() >= 8,
          "expected an ONNX or TFLite model, but the file has only {}; it may be truncated",
          counted(bytes.size(), "byte"));
  fail("expected an ONNX or TFLite model, found an unknown format that starts with {}",
       quote(bytes.text().substr(0, 8)));
}

}  // namespace rq
