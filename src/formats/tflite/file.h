// The container: a verified flatbuffer, and the tensors that it describes.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "formats/model_file.h"
#include "formats/tflite/compression/compressed_tensors.h"

namespace rq::tflite {

/// A flatbuffer leaves an empty list out.
template <class T>
int64_t length_of(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? 0 : list->size();
}

template <class T>
std::span<const T> span_of(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? std::span<const T>() : std::span(list->data(), list->size());
}

/// Fails on an index that names nothing in a list of `count`. `noun` is what the list holds.
inline void expect_index(int64_t index, std::integral auto count, std::string_view noun) {
  require(index >= 0 && std::cmp_less(index, count), "there is no {} {}: the file has {}", noun, index,
          count);
}

template <class T>
const T& entry_of(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, int64_t index,
                  std::string_view noun) {
  expect_index(index, length_of(list), noun);
  return *list->Get(static_cast<flatbuffers::uoffset_t>(index));
}

/// Fails past the limit on rank.
Extents extents_of(const flatbuffers::Vector<int32_t>* list);

/// A list of 64-bit values, whose alignment the verifier does not check. Fails if it has more than `most`.
std::vector<int64_t> wide_integers(const flatbuffers::Vector<int64_t>* list, int64_t most);
inline Extents extents_of(const flatbuffers::Vector<int64_t>* list) {
  return Extents(wide_integers(list, limits::rank));
}

inline constexpr auto stored_dtypes = std::to_array<std::pair<DType, schema::Scalar>>({
    {DType::boolean, schema::Scalar::boolean},
    {DType::i4, schema::Scalar::int4},
    {DType::u4, schema::Scalar::uint4},
    {DType::i8, schema::Scalar::int8},
    {DType::u8, schema::Scalar::uint8},
    {DType::i16, schema::Scalar::int16},
    {DType::u16, schema::Scalar::uint16},
    {DType::i32, schema::Scalar::int32},
    {DType::u32, schema::Scalar::uint32},
    {DType::i64, schema::Scalar::int64},
    {DType::u64, schema::Scalar::uint64},
    {DType::f16, schema::Scalar::float16},
    {DType::bf16, schema::Scalar::bfloat16},
    {DType::f32, schema::Scalar::float32},
    {DType::f64, schema::Scalar::float64},
});

schema::Builtin builtin_of(const schema::OperatorCode& code);

/// TFLite has no operator that gives stored values another scale, so our writer uses RESHAPE for that. It
/// does so throughout a file with this description, and in any other file where the shape's name starts like
/// this.
inline constexpr std::string_view own_description = "Converted by requant.";
inline constexpr std::string_view reinterpreting_shape = "requant/reinterpret";

class File {
 public:
  /// Fails unless every offset in the flatbuffer stays inside `bytes`.
  explicit File(Bytes bytes);

  /// Makes a subgraph the main one while it lives. It counts against the allowance and the limit on nesting,
  /// which stops subgraphs that call each other without end.
  class Visit {
   public:
    Visit(File& file, int64_t subgraph);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

   private:
    File& file_;
    uint32_t before_;
  };
  /// How many visits are under way.
  int depth() const { return depth_; }
  /// Makes a subgraph the main one for good.
  void choose(int64_t subgraph);
  /// See `EntryPoint`.
  void follow_given_shapes() { follows_given_shapes_ = true; }
  bool follows_given_shapes() const { return follows_given_shapes_; }
  uint32_t main_index() const { return subgraph_; }

  const Bytes& bytes() const { return bytes_; }
  const schema::Model& model() const { return *model_; }
  /// The subgraph whose tensors the indices name: the chosen one, unless one that it calls is being read.
  const schema::Subgraph& main() const { return *model_->subgraphs()->Get(subgraph_); }

  /// Each of these fails on an index that names nothing.
  const schema::OperatorCode& code_of(const schema::Operator& op) const;
  const schema::Tensor& tensor(int32_t index) const;
  std::string name_of(int32_t index);
  /// Throws `Unsupported` for a kind of tensor that the graph does not have.
  Type type_of(int32_t index);
  /// The stored shape, with the axes that `shape_signature` leaves open unknown.
  Shape signature_of(int32_t index) const;
  bool is_complex(int32_t index) const { return tensor(index).element() == schema::Scalar::complex64; }
  /// Empty unless the file holds the tensor's values. A compressed tensor stays compressed, a sparse one
  /// becomes dense, and 2-bit values become 4-bit ones.
  Constant constant_of(int32_t index);
  Bytes buffer(uint32_t index) const;

  /// Accounts for memory that reading takes. Many tables can share one long list, so without a bound a small
  /// file could ask for any amount.
  void charge(int64_t bytes);

  void add_board_difference(BoardDifference difference);
  const std::vector<BoardDifference>& board_differences() const { return board_differences_; }

 private:
  Constant stored_constant(const schema::Tensor& stored, const Type& type);
  Quantization quantization_of(const schema::Quantization& stored, int rank);
  Quantization blockwise_quantization(const schema::Blockwise& stored, int rank);
  /// The values of a tensor that quantizes another.
  Tensor parameters_in(int32_t index);

  Bytes bytes_;
  const schema::Model* model_ = nullptr;
  uint32_t subgraph_ = 0;
  int depth_ = 0;
  bool follows_given_shapes_ = false;
  int64_t allowance_;
  CompressedTensors compressed_;
  std::vector<BoardDifference> board_differences_;
};

}  // namespace rq::tflite
