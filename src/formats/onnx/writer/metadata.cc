#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "formats/onnx/writer/writer.h"

namespace rq {

// A message may have its fields in any order, so these are appended. Reading has already checked their
// framing.
void copy_onnx_metadata(const Bytes& original, WrittenModel& written) {
  enum Field : uint8_t { domain = 4, model_version = 5, doc_string = 6, metadata_props = 14 };
  const std::string_view bytes = original.text();
  protozero::pbf_reader from(bytes.data(), bytes.size());
  protozero::pbf_writer to(written.bytes);
  while (from.next()) {
    const uint32_t field = from.tag();
    const bool is_text = field == domain || field == doc_string || field == metadata_props;
    if (is_text && from.wire_type() == protozero::pbf_wire_type::length_delimited) {
      to.add_bytes(field, from.get_view());
    } else if (field == model_version && from.wire_type() == protozero::pbf_wire_type::varint) {
      to.add_int64(field, from.get_int64());
    } else {
      from.skip();
    }
  }
}

}  // namespace rq
