// How every report names the back end that ran.
#pragma once

#include <string>

#include "runtime/model.h"

namespace rq {

struct BackendInUse {
  /// As `--backend` takes it, without the device: "openvino".
  std::string name;
  /// For people: "cpu (avx2)".
  std::string description;
};

inline std::string to_text(const BackendInUse& backend) { return backend.description; }

inline BackendInUse backend_in_use(const std::string& option, std::string description) {
  return {option.substr(0, option.find(':')), std::move(description)};
}

inline BackendInUse backend_in_use(const Model& model) {
  return backend_in_use(model.options().backend, model.backend_description());
}

}  // namespace rq
