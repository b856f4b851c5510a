#include "python/options.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "runtime/options.h"
#include "tools/inputs/input_options.h"

namespace rq::python {
namespace {

std::string string_of(const nanobind::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void add_shape(Options& options, const nanobind::bytes& name, const std::vector<int64_t>& extents) {
  options.shapes.emplace_back(string_of(name), Extents(extents));
}

void set_min_partition_macs(Options& options, int64_t macs) {
  require(macs >= 0, "expected min_partition_macs of 0 or more, found {}", macs);
  options.min_partition_macs = macs;
}

void set_cache(Options& options, int64_t capacity,
               const std::vector<std::pair<nanobind::bytes, nanobind::bytes>>& pairs) {
  CacheOptions& cache = options.kv_cache.emplace(CacheOptions{capacity});
  for (const auto& [past, present] : pairs) cache.pairs.emplace_back(string_of(past), string_of(present));
}

InputOptions reading_of(std::vector<double> mean, std::vector<double> scale, bool bgr,
                        const std::string& values, const std::string& normalize) {
  InputOptions reading;
  reading.values = values_named(values);
  if (!normalize.empty()) preset_named(normalize);
  reading.normalize = normalize;
  reading.mean = std::move(mean);
  reading.scale = std::move(scale);
  reading.bgr = bgr;
  return reading;
}

}  // namespace

Values values_named(std::string_view word) {
  if (word.empty()) return Values::by_type;
  require(word == "real" || word == "stored", "expected values to be real or stored, found {}", quote(word));
  return word == "real" ? Values::real : Values::stored;
}

std::string path_of(const nanobind::bytes& path) {
  std::string name = string_of(path);
  require(name.find('\0') == std::string::npos, "the path {} has a null byte", quote(name));
  return name;
}

void define_options(nanobind::module_& module) {
  nanobind::class_<Options>(module, "Options")
      .def(nanobind::init())
      .def_rw("threads", &Options::threads)
      .def_rw("backend", &Options::backend)
      .def_rw("isa", &Options::isa)
      .def_rw("no_fallback", &Options::no_fallback)
      .def_rw("last_logits", &Options::last_logits)
      .def_rw("int8_activations", &Options::int8_activations)
      .def("doubt_dimension_names", [](Options& self) { self.doubted = Doubted::dimension_names; })
      .def("add_shape", add_shape)
      .def("add_setting",
           [](Options& self, const nanobind::bytes& text) { self.settings.add(path_of(text)); })
      .def("map_file", [](Options& self) { self.file_access = FileAccess::map; })
      .def("set_signature",
           [](Options& self, const nanobind::bytes& name) { self.signature = string_of(name); })
      .def("set_min_partition_macs", set_min_partition_macs)
      .def("set_cache", set_cache);
  const nanobind::class_<InputOptions> reading(module, "Reading");
  module.def("reading", reading_of);
}

}  // namespace rq::python
