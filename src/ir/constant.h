// A tensor known at load time, in the form in which the file stored it.
#pragma once

#include <memory>

#include "ir/tensor.h"

namespace rq {

/// Immutable and cheap to copy. Copies share one decoded tensor, so its address identifies the data.
class Constant {
 public:
  enum class Storage : uint8_t {
    plain,
    nibbles,  ///< 4-bit values, two to a byte, the first in the low half.
  };

  Constant() = default;
  Constant(Tensor tensor);
  /// Fails unless `stored` has exactly the size that the type needs in that storage.
  Constant(Type type, Storage storage, Bytes stored);

  explicit operator bool() const { return state_ != nullptr; }
  const Type& type() const;
  Storage storage() const;
  const Bytes& stored() const;

  /// Decoded on first use, and kept. Safe to call from several threads.
  const Tensor& tensor() const;
  ConstView view() const { return tensor().view(); }
  /// The same stored bytes under a type with as many elements, of the same size.
  Constant retyped(Type type) const { return {std::move(type), storage(), stored()}; }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace rq
