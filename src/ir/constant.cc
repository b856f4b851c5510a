#include "ir/constant.h"

#include <mutex>

#include "base/integers.h"

namespace rq {
namespace {

Tensor unpack_nibbles(const Type& type, const Bytes& stored) {
  return Tensor::make(type, [&](const View& out) {
    const int sign_bit = type.element == Element::i4 ? 8 : 0;
    const std::span<int8_t> values = out.as<int8_t>();
    for (size_t i = 0; i < values.size(); ++i) {
      const int nibble = (static_cast<int>(stored.data()[i / 2]) >> (i % 2 * 4)) & 15;
      values[i] = static_cast<int8_t>((nibble ^ sign_bit) - sign_bit);
    }
  });
}

}  // namespace

struct Constant::State {
  Type type;
  Storage storage = Storage::plain;
  Bytes stored;
  std::once_flag decoding;
  Tensor decoded;
};

Constant::Constant(Tensor tensor) : state_(std::make_shared<State>()) {
  state_->type = tensor.type();
  state_->stored = tensor.bytes();
  state_->decoded = std::move(tensor);
}

Constant::Constant(Type type, Storage storage, Bytes stored) {
  if (storage == Storage::plain) {
    *this = Tensor(std::move(type), std::move(stored));
    return;
  }
  type = validated(std::move(type));
  require(bits_of(type.element) == 4, "expected a 4-bit type for packed values, found {}", type);
  const int64_t size = ceil_div(type.element_count(), 2);
  require(std::ssize(stored) == size, "expected {} bytes for {}, found {}", size, type, stored.size());
  state_ = std::make_shared<State>();
  state_->type = std::move(type);
  state_->storage = storage;
  state_->stored = std::move(stored);
}

const Type& Constant::type() const { return state_->type; }
Constant::Storage Constant::storage() const { return state_->storage; }
const Bytes& Constant::stored() const { return state_->stored; }

const Tensor& Constant::tensor() const {
  if (storage() == Storage::nibbles) {
    std::call_once(state_->decoding, [&] { state_->decoded = unpack_nibbles(type(), stored()); });
  }
  return state_->decoded;
}

}  // namespace rq
