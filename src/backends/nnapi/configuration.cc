#include "backends/nnapi/configuration.h"

#include <cstdlib>

namespace rq::nnapi {
namespace {

std::string default_library() {
#ifdef __GLIBC__
  // A privileged program must not load a library that its caller names.
  const char* path = secure_getenv("REQUANT_NNAPI_LIBRARY");
#else
  const char* path = std::getenv("REQUANT_NNAPI_LIBRARY");
#endif
  return path != nullptr && *path != 0 ? path : "libneuralnetworks.so";
}

}  // namespace

Configuration read_configuration(const Settings& settings) {
  settings.allow_only("nnapi", {"cache", "exclude-reference", "library", "preference"});
  const std::string library = settings.text("library");
  const std::string preference =
      settings.choice("preference", {"fast-single-answer", "sustained-speed", "low-power"});
  return {.library = library.empty() ? default_library() : library,
          .excludes_reference = settings.is_on("exclude-reference"),
          .preference = preference == "low-power" ? 0 : (preference == "sustained-speed" ? 2 : 1),
          .cache = settings.text("cache")};
}

}  // namespace rq::nnapi
