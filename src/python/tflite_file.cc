#include "python/tflite_file.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "formats/tflite/file.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/signatures.h"
#include "formats/tflite/writer/document/document.h"
#include "python/arrays.h"

namespace rq::python {
namespace {

using tflite::length_of;

nb::bytes stored_text(const flatbuffers::String* text) {
  return text != nullptr ? nb::bytes(text->data(), text->size()) : nb::bytes("");
}

template <class T>
std::vector<T> stored_list(const flatbuffers::Vector<T>* list) {
  const std::span<const T> values = tflite::span_of(list);
  return {values.begin(), values.end()};
}

class TfliteFile {
 public:
  explicit TfliteFile(nb::bytes content) : content_(std::move(content)), file_(checked_view(content_)) {}

  int64_t subgraph_count() const { return length_of(file_.model().subgraphs()); }

  nb::tuple subgraph(int64_t index) const {
    const tflite::schema::Subgraph& main = at(index).main();
    return nb::make_tuple(stored_list(main.inputs()), stored_list(main.outputs()), length_of(main.tensors()));
  }

  nb::tuple tensor(int64_t subgraph, int32_t index) const {
    const tflite::schema::Tensor& stored = at(subgraph).tensor(index);
    const tflite::schema::Quantization* quantization = stored.quantization();
    const bool has_scales = quantization != nullptr;
    return nb::make_tuple(
        stored_text(stored.name()), EnumNameScalar(stored.element()), stored_list(stored.shape()),
        stored_list(stored.open_shape()), stored_list(has_scales ? quantization->scales() : nullptr),
        tflite::wide_integers(has_scales ? quantization->zero_points() : nullptr, INT32_MAX),
        has_scales ? quantization->axis() : 0);
  }

  nb::object constant(int64_t subgraph, int32_t index) const {
    const Constant stored = at(subgraph).constant_of(index);
    if (!stored) return nb::none();
    const Bytes& bytes = stored.tensor().bytes();
    OutputArray output = new_array(stored.type());
    std::copy_n(bytes.data(), bytes.size(), static_cast<std::byte*>(output.data));
    return std::move(output.array);
  }

  nb::list signatures() const {
    tflite::File file = file_;
    const auto ports = [&](const auto* stored) {
      nb::list named;
      for (uint32_t i = 0; i < length_of(stored); ++i) {
        file.charge(128 + length_of(stored->Get(i)->name()));
        named.append(nb::make_tuple(stored_text(stored->Get(i)->name()), stored->Get(i)->tensor()));
      }
      return named;
    };
    nb::list all;
    for (uint32_t i = 0; i < length_of(file.model().signatures()); ++i) {
      const tflite::schema::Signature& each = *file.model().signatures()->Get(i);
      file.charge(128 + length_of(each.key()));
      all.append(nb::make_tuple(stored_text(each.key()), each.subgraph(), ports(each.inputs()),
                                ports(each.outputs())));
    }
    return all;
  }

  /// Whether it has variable tensors, and whether it has resource variables.
  std::pair<bool, bool> kinds_of_state() const {
    std::pair<bool, bool> kinds;
    for (const tflite::schema::Subgraph* subgraph : *file_.model().subgraphs()) {
      for (uint32_t i = 0; i < length_of(subgraph->tensors()); ++i) {
        kinds.first |= subgraph->tensors()->Get(i)->is_state();
        kinds.second |= subgraph->tensors()->Get(i)->element() == tflite::schema::Scalar::resource;
      }
    }
    return kinds;
  }

  /// The file, with every axis of every entry point's inputs open.
  nb::bytes with_open_axes() const {
    tflite::Document document = tflite::read_document(file_.bytes());
    for (const uint32_t entry : tflite::entry_subgraphs(file_.model())) {
      tflite::Document::Subgraph& subgraph = document.subgraphs[entry];
      for (const int32_t input : subgraph.inputs)
        subgraph.tensors[input].open_shape.assign(subgraph.tensors[input].shape.size(), -1);
    }
    const std::string written = tflite::write_document(document);
    return nb::bytes(written.data(), written.size());
  }

 private:
  /// A copy, since each read counts against a file's allowance, and a caller may ask any number of times.
  tflite::File at(int64_t subgraph) const {
    tflite::File file = file_;
    file.choose(subgraph);
    return file;
  }

  static Bytes checked_view(const nb::bytes& content) {
    Bytes bytes({static_cast<const std::byte*>(content.data()), content.size()}, nullptr);
    require(is_tflite(bytes), "expected a TFLite model, but the file lacks the identifier TFL3");
    return bytes;
  }

  nb::bytes content_;
  tflite::File file_;
};

}  // namespace

void define_tflite_file(nb::module_& module) {
  nb::class_<TfliteFile>(module, "TfliteFile")
      .def(nb::init<nb::bytes>())
      .def("subgraph_count", &TfliteFile::subgraph_count)
      .def("subgraph", &TfliteFile::subgraph)
      .def("tensor", &TfliteFile::tensor)
      .def("constant", &TfliteFile::constant)
      .def("signatures", &TfliteFile::signatures)
      .def("kinds_of_state", &TfliteFile::kinds_of_state)
      .def("with_open_axes", &TfliteFile::with_open_axes);
}

}  // namespace rq::python
