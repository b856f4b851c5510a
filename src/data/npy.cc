#include "data/npy.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "data/little_endian.h"

namespace rq {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

/// The header is a Python dictionary with three keys. Returns the text from one key's value on.
std::string_view header_value(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(" \t", colon + 1);
  require(start != std::string_view::npos, "the .npy header has no '{}': {}", key, quote(header));
  return header.substr(start);
}

std::string numpy_code(DType dtype) {
  if (dtype == DType::boolean) return "b1";
  if (is_float(dtype)) return rq::format("f{}", bytes_of(dtype));
  return rq::format("{}{}", is_signed(dtype) ? 'i' : 'u', bytes_of(dtype));
}

DType dtype_of_code(std::string_view code) {
  using enum DType;
  for (const DType dtype : {boolean, i8, u8, i16, u16, i32, u32, i64, u64, f16, f32, f64}) {
    if (code == numpy_code(dtype)) return dtype;
  }
  require(!code.starts_with('O'), "expected an array of numbers, found pickled Python objects");
  fail("expected an array of integers or floats, found NumPy type {}", quote(code));
}

Extents extents_of_tuple(std::string_view text) {
  require(text.starts_with('(') && text.find(')') != std::string_view::npos,
          "expected a shape in the .npy header, found {}", quote(text));
  text = text.substr(1, text.find(')'));
  Extents extents;
  for (;;) {
    text.remove_prefix(text.find_first_not_of(" ,L"));  // Python 2 wrote (3L, 4L)
    if (text == ")") return extents;
    int64_t extent = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extent);
    require(error == std::errc() && extent >= 0, "expected a dimension in the .npy header, found {}",
            quote(text));
    extents.push_back(extent);
    text.remove_prefix(static_cast<size_t>(end - text.data()));
  }
}

Tensor with_bytes_swapped(const Tensor& tensor) {
  const int64_t width = bytes_of(tensor.type().dtype);
  return Tensor::make(tensor.type(), [&](const View& swapped) {
    for (int64_t index = 0; index < swapped.size(); ++index) {
      const std::byte* element = tensor.bytes().data() + index * width;
      std::reverse_copy(element, element + width, swapped.data() + index * width);
    }
  });
}

Tensor from_fortran_order(const Tensor& tensor) {
  const ConstView stored = tensor.view();
  if (stored.size() == 0) return tensor;
  Extents strides = Extents::filled(stored.rank(), 1);
  for (int axis = 1; axis < stored.rank(); ++axis)
    strides[axis] = strides[axis - 1] * stored.extents()[axis - 1];
  return Tensor::make(tensor.type(), [&](const View& ordered) {
    for_each_position(stored.extents(), [&](const Extents& position, int64_t index) {
      ordered.copy(index, stored, offset_of(position, strides));
    });
  });
}

}  // namespace

bool is_npy(const Bytes& bytes) { return bytes.text().starts_with(npy_magic); }

ArraySource read_npy(const ReadBytes& file, uint64_t size) {
  // The longest header of version 1. Only arrays of records need more.
  const Bytes bytes = file(0, std::min<uint64_t>(size, 10 + UINT16_MAX));
  require(is_npy(bytes), "not a .npy file");
  require(bytes.size() >= 12, "the .npy file is truncated in its header");
  const int version = little_endian_at<uint8_t>(bytes, 6);
  require(version >= 1 && version <= 3, "expected .npy version 1, 2 or 3, found {}", version);
  const size_t header_start = version == 1 ? 10 : 12;
  const size_t header_size =
      version == 1 ? little_endian_at<uint16_t>(bytes, 8) : little_endian_at<uint32_t>(bytes, 8);
  require(header_size <= bytes.size() - header_start, "the .npy file is truncated in its header");
  const std::string_view header = bytes.text().substr(header_start, header_size);

  std::string_view code = header_value(header, "descr");
  require(code[0] == '\'' || code[0] == '"', "expected an array of numbers, found one of records");
  code = code.substr(1, code.find(code[0], 1) - 1);
  const bool big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const Type type = validated({dtype_of_code(code), extents_of_tuple(header_value(header, "shape"))});

  const uint64_t start = header_start + header_size;
  const uint64_t found = size - start;
  const auto needed = static_cast<size_t>(type.byte_count());
  require(found >= needed, "the .npy file is truncated: {} needs {} bytes, found {}", type, needed, found);
  require(found == needed, "{} follow the array; was more than one saved to this file?",
          counted(found - needed, "byte"));

  const bool fortran_order = header_value(header, "fortran_order").starts_with("True");
  if (!big_endian && !fortran_order && type.dtype != DType::boolean)
    return {type, [file, start](uint64_t offset, uint64_t length) { return file(start + offset, length); }};
  Tensor tensor(type, file(start, needed));
  if (type.dtype == DType::boolean) tensor = as_flags(tensor);
  if (big_endian) tensor = with_bytes_swapped(tensor);
  return source_of(fortran_order ? from_fortran_order(tensor) : tensor);
}

std::string write_npy(const Tensor& tensor) {
  const Type& type = tensor.type();
  // The format has no bfloat16, and float32 holds every such value.
  if (type.dtype == DType::bf16) return write_npy(Tensor::of(tensor.view().floats(), type.shape));
  std::string header = rq::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                  bytes_of(type.dtype) == 1 ? '|' : '<', numpy_code(type.dtype),
                                  join(type.extents()), type.shape.rank() == 1 ? "," : "");
  // After the 10 leading bytes and the header's closing newline, the data starts on a multiple of 64.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  std::string file(npy_magic);
  file += {'\1', '\0', static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return file.append(header).append(tensor.bytes().text());
}

}  // namespace rq
