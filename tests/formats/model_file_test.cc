#include "formats/model_file.h"

#include "support/graphs.h"

namespace rq::test {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

std::string error_reading(const std::string& content) {
  return error_of([&] { read_model(Bytes::copy_of(content), std::nullopt); });
}

TEST(ModelFile, SaysWhatAForeignFileLooksLike) {
  const std::vector<std::pair<std::string, std::string>> files = {
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"},
      {"PK\3\4archive/data.pkl", "PyTorch"},
      {"\x89HDF\r\n\x1a\n", "HDF5"},
      {"GGUF\3\0\0\0"s, "GGUF"},
      {"\x08\1\0\0\0\0\0\0{\"weight\""s, "safetensors"},
      {"\x14\0\0\0ORTM"s, "ORT format"},
      {"\x89PNG\r\n\x1a\n", "PNG picture"},
      {"\n<!DOCTYPE html><html>", "HTML page"},
      {"{\"error\": 404}", "JSON"},
      {"Entry not found", "text"},
      {"\x1c\0\0\0TF"s, "only 6 bytes"},
      {"\1\2\3\4\5\6\7\xff", R"(starts with '\x01\x02)"},
  };
  for (const auto& [content, cause] : files) EXPECT_THAT(error_reading(content), HasSubstr(cause));
}

std::string field(int number, const std::string& payload) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(payload.size())} + payload;
}

/// y = Add(x, w), for x of f32[n,2], spelled out so that no ONNX library is needed.
std::string tiny_onnx_model() {
  const std::string shape = field(1, field(2, "n")) + field(1, "\x08\2");
  const std::string type = field(2, field(1, "\x08\1" + field(2, shape)));
  const std::string node = field(1, "x") + field(1, "w") + field(2, "y") + field(4, "Add");
  const std::string weights = "\x08\2\x10\1" + field(8, "w") + field(9, "\0\0\x80\x3f\0\0\0\x40"s);
  const std::string graph =
      field(1, node) + field(5, weights) + field(11, field(1, "x") + type) + field(12, field(1, "y"));
  return "\x08\7" + field(7, graph) + field(8, "\x10\x0d");
}

TEST(ModelFile, ReadsOnnxWithItsWeightsInPlace) {
  // The offset aligns the weights, which would otherwise be copied.
  const std::string model = tiny_onnx_model();
  const size_t weights_at = model.find("\0\0\x80\x3f"s);
  const size_t offset = 4 - weights_at % 4;
  const Bytes bytes = Bytes::copy_of(std::string(offset, ' ') + model).slice(offset, model.size());
  const ModelFile file = read_model(bytes, std::nullopt);
  EXPECT_EQ(file.format, "ONNX, opset 13");
  const Node& add = *file.graph.producer(file.graph.outputs()[0].value);
  EXPECT_EQ(to_text(file.graph.type(add.result())), "f32[n,2]");
  EXPECT_EQ(*file.graph.constant(add.operands[1]), tensor("f32[2] = {1, 2}"));
  EXPECT_EQ(file.graph.constant(add.operands[1])->bytes().data(), bytes.data() + weights_at);
}

TEST(ModelFile, CallsEveryPrefixOfAnOnnxModelTruncated) {
  const std::string model = tiny_onnx_model();
  for (size_t size = 1; size < model.size(); ++size) {
    EXPECT_THAT(error_reading(model.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST(ModelFile, AnyOneChangedByteGivesAModelOrAnError) {
  const std::string model = tiny_onnx_model();
  int refused = 0;
  for (size_t position = 0; position < model.size(); ++position) {
    for (int flip = 1; flip < 256; flip += 7) {
      std::string damaged = model;
      damaged[position] = static_cast<char>(damaged[position] ^ flip);
      refused += error_reading(damaged) != "no error" ? 1 : 0;
    }
  }
  EXPECT_GT(refused, model.size());
}

}  // namespace
}  // namespace rq::test
