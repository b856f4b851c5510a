#include "runtime/backends.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "kernels/dispatch.h"

namespace rq {

std::unique_ptr<Backend> make_backend(const Options& options, Warnings& /*warnings*/) {
  if (options.backend == "cpu")
    return make_cpu_backend({&kernels::select_kernels(options.isa), options.threads});
  if (options.backend == "reference") return make_reference_backend();
  fail("expected the back end cpu or reference, found {}", quote(options.backend));
}

}  // namespace rq
