#include "formats/tflite/file.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/checked.h"
#include "base/memory.h"
#include "formats/tflite/sparse.h"

namespace rq::tflite {
namespace {

DType dtype_for(schema::Scalar scalar) {
  if (scalar == schema::Scalar::int2) return DType::i4;
  for (const auto& [dtype, stored] : stored_dtypes) {
    if (stored == scalar) return dtype;
  }
  const std::string_view name = schema::EnumNameScalar(scalar);
  unsupported("{}", name.empty() ? rq::format("tensors of type {}", static_cast<int>(scalar))
                                 : rq::format("{} tensors", name));
}

std::vector<int32_t> as_zero_points(const std::vector<int64_t>& stored) {
  if (stored.empty()) return {0};
  for (const int64_t each : stored)
    require(std::in_range<int32_t>(each), "expected a zero point of at most 32 bits, found {}", each);
  return {stored.begin(), stored.end()};
}

/// From signed values of 2 bits, four to a byte and the first lowest.
Bytes widened_to_nibbles(const Bytes& pairs, int64_t count) {
  require(std::ssize(pairs) == (count + 3) / 4, "expected {} for {} 2-bit values, found {}",
          counted((count + 3) / 4, "byte"), count, pairs.size());
  constexpr std::array<unsigned, 4> nibbles = {0x0, 0x1, 0xE, 0xF};
  Buffer wide((count + 1) / 2);
  for (size_t i = 0; i < wide.size(); ++i) {
    const unsigned two = std::to_integer<unsigned>(pairs.data()[i / 2]) >> (4 * (i % 2));
    wide.data()[i] = static_cast<std::byte>(nibbles[two & 3U] | (nibbles[(two >> 2U) & 3U] << 4U));
  }
  return std::move(wide).freeze();
}

}  // namespace

Extents extents_of(const flatbuffers::Vector<int32_t>* list) {
  Extents extents;
  for (flatbuffers::uoffset_t i = 0; i < length_of(list); ++i) extents.push_back(list->Get(i));
  return extents;
}

std::vector<int64_t> wide_integers(const flatbuffers::Vector<int64_t>* list, int64_t most) {
  require(length_of(list) <= most, "expected a list of at most {} values, found {}", most, length_of(list));
  std::vector<int64_t> values(length_of(list));
  if (!values.empty()) std::memcpy(values.data(), list->Data(), values.size() * sizeof(int64_t));
  return values;
}

schema::Builtin builtin_of(const schema::OperatorCode& code) {
  return std::max(code.builtin(), static_cast<schema::Builtin>(code.narrow_builtin()));
}

File::File(Bytes bytes)
    : bytes_(std::move(bytes)), allowance_((int64_t{256} << 20) + 16 * std::ssize(bytes_)) {
  // The verifier checks alignment only from the start of the buffer.
  if (reinterpret_cast<uintptr_t>(bytes_.data()) % alignof(int64_t) != 0) {
    bytes_ = Bytes::copy_of(bytes_.data(), bytes_.size());
  }
  // A flatbuffer ends within 2 GiB. A larger file keeps its weights behind it.
  const size_t size = std::min<size_t>(bytes_.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  // A table is counted each time that it is reached. A sound file spends an offset and a header on each, and
  // the default of a million would call a large one damaged.
  const auto most_tables = static_cast<flatbuffers::uoffset_t>(1'000'000 + size / 8);
  constexpr flatbuffers::uoffset_t deepest_table = 64;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes_.data()), size, deepest_table,
                                 most_tables);
  require(schema::VerifyModelBuffer(verifier),
          "the TFLite file is truncated or damaged: its tables do not fit in its {}",
          counted(bytes_.size(), "byte"));
  model_ = schema::GetModel(bytes_.data());
  require(model_->version() == 3, "expected version 3 of the TFLite format, found {}", model_->version());
  require(length_of(model_->subgraphs()) > 0, "the TFLite file has no graph");
  compressed_ = find_compressed_tensors(*this);
}

void File::choose(int64_t subgraph) {
  charge(1024 + 32 * length_of(entry_of(model_->subgraphs(), subgraph, "subgraph").tensors()));
  subgraph_ = static_cast<uint32_t>(subgraph);
}

File::Visit::Visit(File& file, int64_t subgraph) : file_(file), before_(file.subgraph_) {
  limits::check(Limit::nesting, file.depth_ + 1, "a chain of subgraphs that call each other");
  file.choose(subgraph);
  ++file.depth_;
}

File::Visit::~Visit() {
  file_.subgraph_ = before_;
  --file_.depth_;
}

const schema::OperatorCode& File::code_of(const schema::Operator& op) const {
  return entry_of(model_->codes(), op.code_index(), "operator code");
}

const schema::Tensor& File::tensor(int32_t index) const {
  return entry_of(main().tensors(), index, "tensor");
}

std::string File::name_of(int32_t index) {
  const flatbuffers::String* name = tensor(index).name();
  if (length_of(name) == 0) return rq::format("tensor_{}", index);
  charge(name->size());
  return name->str();
}

Type File::type_of(int32_t index) {
  const schema::Tensor& stored = tensor(index);
  if (stored.external_buffer() != 0) unsupported("weights in another file");
  const schema::Quantization* quantization = stored.quantization();
  if (quantization != nullptr && quantization->scheme_type() != schema::Scheme::NONE &&
      quantization->scheme_as_Blockwise() == nullptr)
    unsupported("custom or multi-axis quantization");
  const DType dtype = dtype_for(stored.element());
  return in_context([&] { return "tensor " + quote(name_of(index)); },
                    [&] {
                      Type type{dtype, extents_of(stored.shape())};
                      if (quantization != nullptr && is_integer(dtype)) {
                        type.quantization = quantization_of(*quantization, type.shape.rank());
                      }
                      return validated(std::move(type));
                    });
}

Shape File::signature_of(int32_t index) const {
  Shape shape = extents_of(tensor(index).shape());
  const std::span<const int32_t> open = span_of(tensor(index).open_shape());
  for (int axis = 0; axis < shape.rank() && std::ssize(open) == shape.rank(); ++axis) {
    if (open[axis] == -1) shape[axis] = {};
  }
  return shape;
}

Quantization File::quantization_of(const schema::Quantization& stored, int rank) {
  if (const schema::Blockwise* blocks = stored.scheme_as_Blockwise())
    return blockwise_quantization(*blocks, rank);
  if (length_of(stored.scales()) == 0) return {};
  charge(8 * (length_of(stored.scales()) + length_of(stored.zero_points())));
  const std::span<const float> scales = span_of(stored.scales());
  // Old converters give plain integers a scale of 0.
  if (scales.size() == 1 && scales[0] == 0) return {};
  for (const float scale : scales) require(scale >= 0, "expected a positive scale, found {}", scale);
  // They also give a bias the axis of its weights.
  const int axis = rank == 1 ? 0 : stored.axis();
  return Quantization::per_axis({scales.begin(), scales.end()},
                                as_zero_points(wide_integers(stored.zero_points(), INT32_MAX)), axis);
}

Quantization File::blockwise_quantization(const schema::Blockwise& stored, int rank) {
  require(rank > 0, "expected an axis to divide into blocks");
  Extents block = Extents::filled(rank, 1);
  block.back() = stored.block();
  if (length_of(stored.block_shape()) > 0) block = extents_of(stored.block_shape());
  if (block.size() != rank || block.product() != block.back()) unsupported("blocks of shape {}", block);
  const Tensor listed = parameters_in(stored.scales());
  require(is_float(listed.type().dtype) && listed.type().element_count() > 0,
          "expected floats as scales, found {}", listed.type());
  const ConstView values = listed.view();
  std::vector<float> scales(values.size());
  for (int64_t i = 0; i < values.size(); ++i) scales[i] = static_cast<float>(values.number(i));
  std::vector<int64_t> zero_points;
  if (stored.zero_points() != -1) {
    const Tensor offsets = parameters_in(stored.zero_points());
    require(is_integer(offsets.type().dtype), "expected integers as zero points, found {}", offsets.type());
    zero_points = offsets.view().integers();
  }
  return Quantization::blocked(std::move(scales), as_zero_points(zero_points), rank - 1, block.back());
}

Tensor File::parameters_in(int32_t index) {
  const schema::Quantization* own = tensor(index).quantization();
  require(own == nullptr || own->scheme_type() == schema::Scheme::NONE,
          "expected plain scales and zero points, but {} has blocks of its own", quote(name_of(index)));
  const Constant constant = constant_of(index);
  require(static_cast<bool>(constant), "expected the file to hold the values of {}", quote(name_of(index)));
  charge(8 * constant.type().element_count());
  return constant.tensor();
}

Constant File::constant_of(int32_t index) {
  const Type type = type_of(index);
  return in_context([&] { return "tensor " + quote(name_of(index)); },
                    [&] { return stored_constant(tensor(index), type); });
}

Constant File::stored_constant(const schema::Tensor& stored, const Type& type) {
  if (const auto found = compressed_.find(&stored); found != compressed_.end()) {
    charge(type.byte_count() + std::ssize(found->second.tables));
    const schema::Quantization* quantization = stored.quantization();
    const int64_t scales = quantization == nullptr ? 0 : length_of(quantization->scales());
    const int axis = scales == 0 || type.shape.rank() == 1 ? 0 : quantization->axis();
    return compressed_constant(type, scales, axis, found->second);
  }
  const Bytes bytes = buffer(stored.buffer());
  if (stored.sparsity() != nullptr) {
    // The offsets of the elements may take two lists, of 8 bytes each, but only for a while.
    require_memory(checked_mul(type.element_count(), 16), "making a sparse tensor dense");
    charge(type.byte_count());
    return densified(*stored.sparsity(), type, bytes);
  }
  if (bytes.empty() && type.element_count() > 0) return {};
  if (stored.element() == schema::Scalar::int2) {
    charge(2 * std::ssize(bytes));
    return {type, Constant::Storage::nibbles, widened_to_nibbles(bytes, type.element_count())};
  }
  if (bits_of(type.dtype) == 4) return {type, Constant::Storage::nibbles, bytes};
  // Misaligned values are copied.
  if (reinterpret_cast<uintptr_t>(bytes.data()) % bytes_of(type.dtype) != 0) charge(std::ssize(bytes));
  return {type, Constant::Storage::plain, bytes};
}

Bytes File::buffer(uint32_t index) const {
  // Buffer 0 is empty by convention, and some writers leave it out.
  if (index == 0 && length_of(model_->buffers()) == 0) return {};
  const schema::Buffer& stored = entry_of(model_->buffers(), index, "buffer");
  if (stored.offset() > 1) return bytes_.slice(stored.offset(), stored.size());
  return stored.data() == nullptr ? Bytes() : bytes_.slice_at(stored.data()->data(), stored.data()->size());
}

void File::add_board_difference(BoardDifference difference) {
  // Several operands of one node often have the same fault.
  if (!board_differences_.empty() && board_differences_.back() == difference) return;
  charge(std::ssize(difference.node.name) + std::ssize(difference.reason));
  board_differences_.push_back(std::move(difference));
}

void File::charge(int64_t bytes) {
  allowance_ -= bytes;
  require(allowance_ >= 0, "the model describes far more data than a file of {} can hold",
          counted(bytes_.size(), "byte"));
}

}  // namespace rq::tflite
