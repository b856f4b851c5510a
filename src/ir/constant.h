// A tensor known at load time, in the form in which the file stored it.
#pragma once

#include <functional>
#include <memory>

#include "ir/tensor.h"

namespace rq {

/// The tables of a constant that is stored as narrow indices. Element i uses table (i / run) % tables, which
/// holds for channels on any axis and stays true under a reshape.
struct Palette {
  int index_bits = 0;  ///< From 1 to 7.
  Tensor tables{};     ///< [tables, entries], of the constant's element type, without quantization.
  int64_t run = 1;
};

/// Immutable and cheap to copy. Copies share one decoded tensor, so its address identifies the data.
class Constant {
 public:
  enum class Storage : uint8_t {
    plain,
    nibbles,  ///< 4-bit values, two to a byte, the first in the low half.
    indexed,  ///< Indices into a `Palette`, as one stream of bits with the most significant first.
  };

  Constant() = default;
  Constant(Tensor tensor);
  /// Fails unless `stored` has exactly the size that the type needs in that storage.
  Constant(Type type, Storage storage, Bytes stored);
  /// Fails unless there is an index for each element, and each lies within its table.
  Constant(Type type, Bytes indices, Palette palette);

  /// A plain constant whose values `compute` gives when they are asked for.
  Constant(Type type, std::function<Tensor()> compute);

  explicit operator bool() const { return state_ != nullptr; }
  const Type& type() const;
  Storage storage() const;
  const Bytes& stored() const;
  /// Null unless the storage is `indexed`.
  const Palette* palette() const;

  /// Decoded on first use, and kept. Safe to call from several threads.
  const Tensor& tensor() const;
  ConstView view() const { return tensor().view(); }
  /// The same values for one use, such as packing. A computed constant does not keep them.
  Tensor for_one_use() const;
  /// Gives back the pages that it takes of a mapped file.
  void release_pages() const;
  /// The same stored bytes under a type with as many elements, of the same size.
  Constant retyped(Type type) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace rq
