// The devices that NNAPI lists from level 29, and the user's choice among them.
#pragma once

#include "backends/nnapi/library.h"

namespace rq::nnapi {

struct Device {
  const abi::Device* handle;
  std::string name;
  std::string version;
  Level level;

  /// Android's own slow implementation. It claims every operation.
  bool is_reference() const { return name == "nnapi-reference"; }
};

struct DeviceChoice {
  /// Empty below level 29.
  std::vector<Device> devices{};
  /// Whether the user chose. If not, NNAPI is free to use any, and to recover on its CPU device.
  bool is_restricted = false;
  /// The lower of the library's and the best device's.
  Level level = 0;
};

/// `name` is empty for any. Fails, listing the devices, if none is left.
DeviceChoice choose_devices(const Library& library, const std::string& name, bool excludes_reference);

std::vector<const abi::Device*> handles_of(const std::vector<Device>& devices);
/// Escaped, for messages.
std::string list_devices(const std::vector<Device>& devices);

}  // namespace rq::nnapi
