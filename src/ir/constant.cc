#include "ir/constant.h"

#include <atomic>
#include <mutex>

#include "base/integers.h"
#include "ir/indexing.h"

namespace rq {
namespace {

Tensor unpack_nibbles(const Type& type, const Bytes& stored) {
  return Tensor::make(type, [&](const View& out) {
    const int sign_bit = type.dtype == DType::i4 ? 8 : 0;
    const std::span<int8_t> values = out.as<int8_t>();
    const auto value = [=](int nibble) { return static_cast<int8_t>((nibble ^ sign_bit) - sign_bit); };
    int8_t* next = values.data();
    for (const uint8_t pair : stored.text().substr(0, values.size() / 2)) {
      *next++ = value(pair & 15);
      *next++ = value(pair >> 4);
    }
    if (values.size() % 2 != 0) *next = value(stored.text().back() & 15);
  });
}

int64_t index_at(const Bytes& indices, int bits, int64_t position) {
  const auto first_bit = static_cast<size_t>(position * bits);
  const size_t byte = first_bit / 8;
  const unsigned next = byte + 1 < indices.size() ? static_cast<unsigned>(indices.data()[byte + 1]) : 0;
  const unsigned window = static_cast<unsigned>(indices.data()[byte]) << 8 | next;
  return (window >> (16 - first_bit % 8 - static_cast<size_t>(bits))) & ((1U << bits) - 1);
}

Tensor look_up(const Type& type, const Bytes& indices, const Palette& palette) {
  const ConstView tables = palette.tables.view();
  const int64_t count = tables.extents()[0];
  const int64_t entries = tables.extents()[1];
  return Tensor::make(type, [&](const View& out) {
    for (int64_t i = 0; i < out.size(); ++i) {
      out.copy(i, tables, i / palette.run % count * entries + index_at(indices, palette.index_bits, i));
    }
  });
}

}  // namespace

struct Constant::State {
  Palette palette;
  Type type;
  Storage storage = Storage::plain;
  Bytes stored;
  std::mutex decoding;  ///< Not a once_flag, which some C libraries leave stuck after an exception.
  std::atomic<bool> is_decoded = false;
  Tensor decoded;
  std::function<Tensor()> compute;
};

Constant::Constant(Tensor tensor) : state_(std::make_shared<State>()) {
  state_->type = tensor.type();
  state_->stored = tensor.bytes();
  state_->decoded = std::move(tensor);
}

Constant::Constant(Type type, Storage storage, Bytes stored) {
  if (storage == Storage::plain) {
    const Tensor tensor(std::move(type), std::move(stored));
    *this = tensor.type().dtype == DType::boolean ? as_flags(tensor) : tensor;
    return;
  }
  type = validated(std::move(type));
  require(bits_of(type.dtype) == 4, "expected a 4-bit type for packed values, found {}", type);
  const int64_t size = ceil_div(type.element_count(), 2);
  require(std::ssize(stored) == size, "expected {} bytes for {}, found {}", size, type, stored.size());
  state_ = std::make_shared<State>();
  state_->type = std::move(type);
  state_->storage = storage;
  state_->stored = std::move(stored);
}

Constant::Constant(Type type, Bytes indices, Palette palette) {
  type = validated(std::move(type));
  const int bits = palette.index_bits;
  require(bits >= 1 && bits <= widest_index, "expected indices of 1 to {} bits, found {}", widest_index,
          bits);
  const ConstView tables = palette.tables.view();
  require(tables.rank() == 2 && tables.dtype() == type.dtype && tables.size() > 0 && palette.run > 0,
          "expected tables of {} values, found {}", type.dtype, tables.type());
  const int64_t count = type.element_count();
  const int64_t size = ceil_div(count * bits, 8);
  require(std::ssize(indices) >= size, "expected {} bytes for {} indices of {} bits, found {}", size, count,
          bits, indices.size());
  indices = indices.slice(0, static_cast<size_t>(size));
  const int64_t entries = tables.extents()[1];
  for (int64_t i = 0; entries < (1 << bits) && i < count; ++i) {
    const int64_t index = index_at(indices, bits, i);
    if (index >= entries)
      fail("expected indices below {}, the size of the table, found {} at element {}", entries, index, i);
  }
  state_ = std::make_shared<State>();
  state_->type = std::move(type);
  state_->storage = Storage::indexed;
  state_->stored = std::move(indices);
  state_->palette = std::move(palette);
}

Constant::Constant(Type type, std::function<Tensor()> compute) : state_(std::make_shared<State>()) {
  state_->type = std::move(type);
  state_->compute = std::move(compute);
}

Tensor Constant::for_one_use() const {
  return state_->compute && !state_->is_decoded ? state_->compute().retyped(type()) : tensor();
}

void Constant::release_pages() const { state_->stored.release_pages(); }

Constant Constant::retyped(Type type) const {
  if (state_->compute) return {std::move(type), state_->compute};
  if (palette() == nullptr) return {std::move(type), storage(), stored()};
  Palette retyped = *palette();
  retyped.tables = retyped.tables.retyped({type.dtype, retyped.tables.type().shape});
  return {std::move(type), stored(), std::move(retyped)};
}

const Palette* Constant::palette() const {
  return storage() == Storage::indexed ? &state_->palette : nullptr;
}
const Type& Constant::type() const { return state_->type; }
Constant::Storage Constant::storage() const { return state_->storage; }
const Bytes& Constant::stored() const { return state_->compute ? tensor().bytes() : state_->stored; }

const Tensor& Constant::tensor() const {
  if ((storage() != Storage::plain || state_->compute) && !state_->is_decoded) {
    const std::lock_guard held(state_->decoding);
    if (!state_->is_decoded) {
      state_->decoded = state_->compute        ? state_->compute().retyped(type())
                        : palette() != nullptr ? look_up(type(), stored(), *palette())
                                               : unpack_nibbles(type(), stored());
    }
    state_->is_decoded = true;
  }
  return state_->decoded;
}

}  // namespace rq
