// What a user can choose about OpenVINO.
#pragma once

#include <cstdint>
#include <string>

#include "backends/settings.h"
#include "base/enum_names.h"

namespace rq::openvino {

enum class DeviceKind : uint8_t { cpu, gpu, npu };
constexpr auto names_of(DeviceKind /*tag*/) { return enum_names("cpu", "gpu", "npu"); }

struct Device {
  DeviceKind kind = DeviceKind::cpu;
  /// As OpenVINO spells it: "CPU", "GPU.1".
  std::string name = "CPU";

  /// Takes either case, and nothing for the CPU. Fails on AUTO and the other names that leave the choice of
  /// hardware to OpenVINO.
  static Device named(const std::string& text);
};

/// docs/reference/openvino.md describes each.
struct Configuration {
  std::string library;
  std::string cache_folder;
  std::string export_folder;
  std::string npu_platform;
  bool avoids_saturation = false;
  bool strips_qdq = false;
  bool falls_back_after_failure = false;

  /// Fails on a key or a value that is not known.
  static Configuration from(const Settings& settings);
};

}  // namespace rq::openvino
