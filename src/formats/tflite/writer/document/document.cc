#include "formats/tflite/writer/document/document.h"

#include <map>

#include "base/checked.h"
#include "formats/tflite/file.h"

namespace rq::tflite {
namespace {

using SignaturePorts = std::vector<Document::Signature::Port>;

/// The ports that take the place of a subgraph's inputs, or of its outputs.
class NewPorts {
 public:
  NewPorts(const std::vector<int32_t>& old, const SignaturePorts& fresh) {
    for (size_t i = 0; i < fresh.size(); ++i) {
      if (i < old.size()) {
        tensors_.emplace(old[i], fresh[i].tensor);
      } else {
        further_.push_back(fresh[i]);
      }
    }
  }

  void update(SignaturePorts& ports) const {
    for (Document::Signature::Port& port : ports) {
      const auto found = tensors_.find(port.tensor);
      require(found != tensors_.end(), "the signature's {} is no input or output, and cannot be carried over",
              quote(port.name));
      port.tensor = found->second;
    }
    ports.insert(ports.end(), further_.begin(), further_.end());
  }

 private:
  std::map<int32_t, int32_t> tensors_;
  SignaturePorts further_;
};

}  // namespace

int32_t Document::Subgraph::add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return narrow<int32_t>(tensors.size() - 1);
}

void Document::Subgraph::for_each_mention(FunctionRef<void(int32_t&)> visit) {
  const auto visit_all = [&](std::vector<int32_t>& indices) {
    for (int32_t& index : indices) {
      if (index >= 0) visit(index);
    }
  };
  visit_all(inputs);
  visit_all(outputs);
  for (Operator& op : operators) {
    for (auto* indices : {&op.inputs, &op.outputs, &op.intermediates}) visit_all(*indices);
  }
}

std::vector<int32_t> Document::Subgraph::keep_tensors(const std::vector<bool>& kept) {
  std::vector<Tensor> old = std::exchange(tensors, {});
  std::vector<int32_t> moves(old.size(), -1);
  for (size_t i = 0; i < old.size(); ++i) {
    if (kept[i]) moves[i] = add(std::move(old[i]));
  }
  for_each_mention([&](int32_t& index) { index = moves[static_cast<size_t>(index)]; });
  return moves;
}

uint32_t Document::add_buffer(Bytes bytes) {
  buffers.push_back(std::move(bytes));
  return narrow<uint32_t>(buffers.size() - 1);
}

void Document::clear_unused_buffers() {
  std::vector<bool> used(buffers.size());
  for (const Subgraph& subgraph : subgraphs) {
    for (const Tensor& tensor : subgraph.tensors) used[tensor.buffer] = true;
  }
  for (const Metadata& entry : metadata) used[entry.buffer] = true;
  for (const int32_t buffer : unnamed_metadata) used[static_cast<size_t>(buffer)] = true;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (!used[i]) buffers[i] = {};
  }
}

void Document::replace_main_subgraph(Document fresh) {
  Subgraph& old = main();
  const NewPorts inputs(old.inputs, fresh.signatures.front().inputs);
  const NewPorts outputs(old.outputs, fresh.signatures.front().outputs);
  for (Signature& signature : signatures) {
    if (signature.subgraph != main_index) continue;
    inputs.update(signature.inputs);
    outputs.update(signature.outputs);
  }
  for (Tensor& tensor : fresh.main().tensors) {
    if (tensor.buffer != 0) tensor.buffer += narrow<uint32_t>(buffers.size());
  }
  buffers.insert(buffers.end(), fresh.buffers.begin(), fresh.buffers.end());
  fresh.main().name = old.name;
  old = std::move(fresh.main());
  clear_unused_buffers();
}

schema::Scalar scalar_of(DType dtype) {
  for (const auto& [ours, stored] : stored_dtypes) {
    if (ours == dtype) return stored;
  }
  fail("expected a tensor of a known element type");
}

Document::Tensor tensor_of(std::string name, const Type& type) {
  Document::Tensor tensor{.name = std::move(name), .dtype = scalar_of(type.dtype), .has_rank = true};
  for (const int64_t extent : type.extents()) tensor.shape.push_back(narrow<int32_t>(extent));
  if (const Quantization& quantization = type.quantization) {
    require(!quantization.is_blocked(), "expected scales for a tensor or an axis, found them in blocks");
    tensor.quantization = {quantization.scales(),
                           {quantization.zero_points().begin(), quantization.zero_points().end()},
                           quantization.is_per_axis() ? quantization.axis() : 0};
  }
  return tensor;
}

std::optional<Type> type_of(const Document::Tensor& tensor) {
  Type type;
  for (const auto& [ours, stored] : stored_dtypes) {
    if (stored == tensor.dtype) type.dtype = ours;
  }
  if (type.dtype == DType::unknown) return std::nullopt;
  Extents extents;
  for (const int32_t extent : tensor.shape) extents.push_back(extent);
  type.shape = extents;
  // Old converters give plain integers a scale of 0.
  const Document::Quantization& stored = tensor.quantization;
  if (is_integer(type.dtype) && !stored.scales.empty() && stored.scales != std::vector{0.0F}) {
    std::vector<int32_t> zero_points;
    zero_points.reserve(stored.zero_points.size());
    for (const int64_t zero_point : stored.zero_points) zero_points.push_back(narrow<int32_t>(zero_point));
    if (zero_points.empty()) zero_points.push_back(0);
    type.quantization = Quantization::per_axis(stored.scales, std::move(zero_points), tensor.scale_axis());
  }
  return validated(std::move(type));
}

}  // namespace rq::tflite
