#include "api/models.h"

#include <protozero/pbf_writer.hpp>

#include "base/files.h"

namespace rq::test {
namespace {

/// A protobuf field that holds a string or a message.
std::string field(uint32_t tag, const std::string& content) {
  std::string message;
  protozero::pbf_writer(message).add_string(tag, content);
  return message;
}

std::string field(uint32_t tag, int64_t number) {
  std::string message;
  protozero::pbf_writer(message).add_int64(tag, number);
  return message;
}

}  // namespace

requant::Model digits_model(const requant::Options& options) {
  return requant::Model::load_file(DIGITS_FOLDER "/digits.tflite", options);
}

std::vector<int8_t> picture_of_seven() {
  const Bytes bytes = read_file(DIGITS_FOLDER "/seven.bin");
  return {bytes.text().begin(), bytes.text().end()};
}

requant::Model doubling_model() {
  const std::string shape = field(1, field(2, "batch")) + field(1, field(1, 4));
  const std::string type = field(2, field(1, field(1, REQUANT_FLOAT32) + field(2, shape)));
  const std::string node = field(1, "x") + field(1, "x") + field(2, "y") + field(4, "Add");
  const std::string graph =
      field(1, node) + field(11, field(1, "x") + type) + field(12, field(1, "y") + type);
  const std::string model = field(1, 8) + field(7, graph) + field(8, field(2, 17));
  return requant::Model::load_memory(std::as_bytes(std::span(model)));
}

}  // namespace rq::test
