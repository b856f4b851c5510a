#include "backends/openvino/configuration.h"

#include "base/error.h"

namespace rq::openvino {

Device Device::named(const std::string& text) {
  if (text.empty()) return {};
  std::string name = text;
  for (char& letter : name)
    letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
  const std::string family = name.substr(0, name.find('.'));
  if (name == "CPU") return {};
  if (family == "GPU") return {DeviceKind::gpu, name};
  if (family == "NPU") return {DeviceKind::npu, name};
  fail("expected the OpenVINO device CPU, GPU, GPU.N or NPU, found {}", quote(text));
}

Configuration Configuration::from(const Settings& settings) {
  settings.allow_only(
      "openvino", {"cache", "export", "library", "on-failure", "platform", "qdq-optimizer", "saturation"});
  return {.library = settings.text("library"),
          .cache_folder = settings.text("cache"),
          .export_folder = settings.text("export"),
          .npu_platform = settings.text("platform"),
          .avoids_saturation = settings.choice("saturation", {"warn", "avoid"}) == "avoid",
          .strips_qdq = settings.is_on("qdq-optimizer"),
          .falls_back_after_failure = settings.choice("on-failure", {"error", "cpu"}) == "cpu"};
}

}  // namespace rq::openvino
