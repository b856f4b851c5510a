// An ONNX graph under construction. Tensors are numbered, and get their final names only at the end.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/writing.h"

namespace rq::onnx::writer {

/// A tensor of the draft. `none` is an omitted input.
enum class TensorRef : int32_t { none = -1 };

/// The opset that added 4-bit types, and the 16-bit and blocked forms of QuantizeLinear.
inline constexpr int more_types_opset = 21;

struct Name {
  /// Of several that want the same text, the one with the strongest claim gets it.
  enum class Claim : uint8_t { port, state, original, derived };

  std::string text;
  Claim claim = Claim::derived;
};

struct DraftAttribute {
  /// By ONNX's numbers.
  enum class Form : uint8_t {
    real = 1,
    integer = 2,
    text = 3,
    graph = 5,
    reals = 6,
    integers = 7,
    texts = 8
  };

  template <std::integral T>
  DraftAttribute(std::string_view key, T value) : name(key), integers{static_cast<int64_t>(value)} {}
  DraftAttribute(std::string_view key, float value) : name(key), form(Form::real), real(value) {}
  DraftAttribute(std::string_view key, std::string value)
      : name(key), form(Form::text), text(std::move(value)) {}
  DraftAttribute(std::string_view key, const Extents& values)
      : name(key), form(Form::integers), integers(values.begin(), values.end()) {}
  DraftAttribute(std::string_view key, std::vector<float> values)
      : name(key), form(Form::reals), reals(std::move(values)) {}
  DraftAttribute(std::string_view key, std::vector<std::string> values)
      : name(key), form(Form::texts), texts(std::move(values)) {}

  /// `index` is among the draft's subgraphs.
  static DraftAttribute subgraph(std::string_view key, size_t index) {
    DraftAttribute attribute(key, index);
    attribute.form = Form::graph;
    return attribute;
  }

  std::string_view name;
  Form form = Form::integer;
  std::vector<int64_t> integers{};
  float real = 0;
  std::string text{};
  std::vector<float> reals{};
  std::vector<std::string> texts{};
};
using AttributeList = std::vector<DraftAttribute>;

struct DraftNode {
  Name name;
  std::string_view op;
  std::vector<TensorRef> inputs;
  std::vector<TensorRef> outputs;
  AttributeList attributes;
  /// The subgraph that it is in, if any.
  std::optional<size_t> subgraph{};
};

struct DraftTensor {
  Name name;
  /// Set for an initializer. Its quantization is not read.
  Constant constant{};
  /// Where its bytes start in the file of external data, if they are there.
  std::optional<int64_t> external_offset{};
};

struct DraftPort {
  TensorRef wire;
  Type type;
};

/// Its nodes are among the draft's, before the node that holds it. The initializers all stay outside.
struct DraftSubgraph {
  std::vector<DraftPort> inputs;
  std::vector<DraftPort> outputs;
};

struct ModelDraft {
  DraftTensor& operator[](TensorRef wire) { return tensors[static_cast<size_t>(wire)]; }
  const DraftTensor& operator[](TensorRef wire) const { return tensors[static_cast<size_t>(wire)]; }
  TensorRef add_tensor(Name name, Constant constant = {});

  void need_opset(int least) { needed_opset = std::max(needed_opset, least); }

  /// Drops the nodes and initializers that no output needs.
  void prune();
  /// Makes every name valid and unique.
  void settle_names();

  /// The opset that nodes are written for. If one needs a later opset, the whole graph is drafted again.
  int opset = 13;
  int needed_opset = 13;
  std::vector<DraftTensor> tensors{};
  /// Producers first.
  std::vector<DraftNode> nodes{};
  std::vector<DraftPort> inputs{};
  std::vector<DraftPort> outputs{};
  std::vector<DraftSubgraph> subgraphs{};
  /// The initializers of regions by their bytes and type, so that branches share their weights.
  std::map<std::pair<const void*, std::string>, TensorRef> region_constants{};
  Diagnostics departures{};
  /// The name of the file of external data.
  std::string data_location{};
};

/// Protobuf's strings must be UTF-8, so any other bytes are spelled out.
std::string valid_text(const std::string& text);

/// What a constant takes in a file.
int64_t stored_size(const Constant& constant);
int64_t initializer_bytes(const ModelDraft& draft);

/// Moves all but the smallest initializers to the file `location`, and returns its content.
Bytes move_weights_out(ModelDraft& draft, const std::string& location);

/// The bytes of the file, for a draft whose names are settled.
std::string serialize(const ModelDraft& draft);

}  // namespace rq::onnx::writer
