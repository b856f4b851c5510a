#include "data/data_file.h"

#include <algorithm>

#include "data/npy.h"
#include "formats/onnx/tensor_data.h"

namespace rq {
namespace {

bool has_extension(std::string_view path, std::initializer_list<std::string_view> extensions) {
  const std::string lower = in_lower_case(path);
  return std::any_of(extensions.begin(), extensions.end(),
                     [&](std::string_view end) { return lower.ends_with(end); });
}

DataItem read_onnx_tensor(const Bytes& bytes) {
  return in_context([] { return "expected an ONNX tensor"; },
                    [&] {
                      const onnx::TensorMessage message = onnx::parse_tensor_message(bytes.text());
                      const Constant constant = onnx::TensorData(bytes, std::nullopt).constant(message);
                      return DataItem{std::string(message.name), source_of(constant.tensor())};
                    });
}

DataItem read_single_item(const Bytes& bytes, std::string_view path, bool raw) {
  if (is_npy(bytes)) return {"", read_npy(reader_of(bytes), bytes.size())};
  if (raw) return {"", bytes};
  if (is_picture(bytes)) return {"", read_picture(bytes)};
  if (is_wav(bytes)) return {"", read_wav(bytes)};
  if (has_extension(path, {".pb"})) return read_onnx_tensor(bytes);
  if (has_extension(path, {".csv", ".tsv", ".txt"})) return {"", read_csv(bytes)};
  fail(
      "expected .npy, .npz, PNG, JPEG, WebP, BMP or WAV content, or a name that ends in .csv, .pb or .bin; "
      "found a file that starts with {}",
      quote(bytes.text().substr(0, 12)));
}

}  // namespace

std::vector<DataItem> read_data(const Bytes& bytes, std::string_view path,
                                FunctionRef<void(const std::string&)> note) {
  require(!bytes.empty(), "the file is empty");
  require(!bytes.text().starts_with("version https://git-lfs"),
          "this is a Git LFS pointer; `git lfs pull` fetches the file itself");
  // Raw data can start like a picture or an archive by chance.
  const bool raw = has_extension(path, {".bin", ".raw"});
  std::vector<DataItem> items;
  if (!raw && is_zip(bytes)) {
    for (const ArchivedArray& array : read_npz(bytes, note)) items.push_back({array.key, array});
  } else {
    items.push_back(read_single_item(bytes, path, raw));
  }
  return items;
}

bool has_data_extension(std::string_view path) {
  // Not .txt, which in a folder of samples is more likely to be labels or notes.
  return has_extension(path, {".npy", ".npz", ".pb", ".bin", ".raw", ".csv", ".tsv", ".png", ".jpg", ".jpeg",
                              ".webp", ".bmp", ".wav"});
}

}  // namespace rq
