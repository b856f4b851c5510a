// Compiling a partition with NNAPI, and running it.
#pragma once

#include "backends/accelerator.h"
#include "backends/nnapi/configuration.h"
#include "backends/nnapi/devices.h"

namespace rq::nnapi {

/// What the partitions of one model share. Each keeps it alive.
struct Session {
  Session(NnapiOptions given, const std::string& device)
      : configuration(std::move(given)),
        library(configuration.library),
        choice(choose_devices(library, device, configuration.excludes_reference)) {}

  /// Describes everything, apart from the model, that affects compilation.
  std::string fingerprint() const;

  NnapiOptions configuration;
  NnapiLibrary library;
  DeviceChoice choice;
};

/// Takes nodes that `LevelTarget::check_inside` accepts.
std::unique_ptr<Executable> compile_in_nnapi(std::shared_ptr<const Session> session, const Graph& partition,
                                             const RegionUse& use);

}  // namespace rq::nnapi
