// A whole TFLite file as plain data, to edit and to write back. Tables refer to each other by index, as they
// do in the file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/function_ref.h"
#include "formats/tflite/schema_generated.h"
#include "formats/tflite/writer/document/options.h"
#include "ir/type.h"

namespace rq::tflite {

struct Document {
  struct Quantization {
    std::vector<float> scales{};
    std::vector<int64_t> zero_points{};
    int32_t axis = 0;
    /// The real range that calibration saw. No runtime reads it.
    std::vector<float> min{};
    std::vector<float> max{};

    bool operator==(const Quantization&) const = default;
  };

  struct Tensor {
    std::string name{};
    schema::Scalar dtype = schema::Scalar::float32;
    std::vector<int32_t> shape{};
    /// Buffer 0 is empty, as is that of any tensor that is not constant.
    uint32_t buffer = 0;
    Quantization quantization{};
    /// Empty, or `shape` with -1 for each dimension that the caller may change.
    std::vector<int32_t> open_shape{};
    bool is_state = false;
    bool has_rank = false;

    /// That of its scales. Old converters give a bias the axis of its weights.
    int scale_axis() const { return shape.size() == 1 ? 0 : quantization.axis; }
  };

  struct OperatorCode {
    schema::Builtin builtin = schema::Builtin::ADD;
    int32_t version = 1;
    std::string custom_name{};

    bool operator==(const OperatorCode&) const = default;
  };

  struct Operator {
    OperatorCode code{};
    std::vector<int32_t> inputs{};  ///< -1 for an omitted one.
    std::vector<int32_t> outputs{};
    BuiltinOptions options{};
    Bytes custom_options{};
    int8_t custom_options_format = 0;
    /// Tensors that only hold the quantization of an operator's inner steps.
    std::vector<int32_t> intermediates{};
    std::vector<uint8_t> mutated_inputs{};
    int32_t debug_index = -1;
    /// The options of a STABLEHLO_COMPOSITE.
    std::optional<OptionFields> composite{};
  };

  struct Subgraph {
    std::string name{};
    std::vector<Tensor> tensors{};
    std::vector<int32_t> inputs{};
    std::vector<int32_t> outputs{};
    std::vector<Operator> operators{};  ///< In running order.
    int32_t debug_index = -1;

    int32_t add(Tensor tensor);
    /// Visits each index of a tensor in the inputs, the outputs and the operators. Signatures have more.
    void for_each_mention(FunctionRef<void(int32_t&)> visit);
    /// Removes the tensors that are not `kept`, which nothing may mention, and renumbers the mentions.
    /// Returns the new index of each tensor, or -1.
    std::vector<int32_t> keep_tensors(const std::vector<bool>& kept);
  };

  struct Signature {
    struct Port {
      std::string name;
      int32_t tensor = 0;
    };
    std::string key{};
    uint32_t subgraph = 0;
    std::vector<Port> inputs{};
    std::vector<Port> outputs{};
    std::string tag{};
  };

  struct Metadata {
    std::string name;
    uint32_t buffer = 0;
  };

  std::string description{};
  std::vector<Subgraph> subgraphs{};
  std::vector<Bytes> buffers = {Bytes()};
  std::vector<Signature> signatures{};
  std::vector<Metadata> metadata{};
  /// Buffers of metadata without a name, which only old files have.
  std::vector<int32_t> unnamed_metadata{};
  /// What follows the flatbuffer, usually a zip archive of label files.
  Bytes trailer{};
  /// The signature that edits work on, and its subgraph. Without one, that is the first. Neither is written.
  std::string chosen_signature{};
  uint32_t main_index = 0;

  Subgraph& main() { return subgraphs[main_index]; }
  uint32_t add_buffer(Bytes bytes);
  /// Empties the buffers that no tensor and no metadata refers to. The others keep their indices. Compressed
  /// files in the metadata form refer to buffers in a way that this does not see.
  void clear_unused_buffers();
  /// Puts the one subgraph of `fresh` in the place of the main one. Its one signature has a port for each old
  /// input and output, and any further ports are added to the signatures here.
  void replace_main_subgraph(Document fresh);
};

/// One that the caller will replace may have sparse weights, which a `Document` cannot hold.
enum class MainSubgraph : uint8_t { kept, replaced };

/// Safe on any bytes. Every index to a tensor, buffer or subgraph in the result is in range, except those
/// inside options. Fails, naming it, on any part of the file that a `Document` cannot hold.
Document read_document(const Bytes& file, const std::string& signature = {},
                       MainSubgraph main = MainSubgraph::kept);

/// Buffers start on multiples of 16 bytes. Fails past the 2 GiB that a flatbuffer can have.
std::string write_document(const Document& document);

schema::Scalar scalar_of(DType dtype);
/// A tensor of a static type, without data. Fails if the format has no such type.
Document::Tensor tensor_of(std::string name, const Type& type);
/// The reverse. Nothing for a tensor whose element the graph does not have, such as a resource.
std::optional<Type> type_of(const Document::Tensor& tensor);

}  // namespace rq::tflite
