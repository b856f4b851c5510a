#include "runtime/options.h"

#include <algorithm>

#include "base/cores.h"
#include "base/error.h"
#include "base/limits.h"

namespace rq {

int thread_count_for(int threads) {
  require(threads >= 0 && threads <= limits::threads, "expected between 0 and {} threads, found {}",
          limits::threads, threads);
  return threads == 0 ? std::min(available_cores(), limits::threads) : threads;
}

}  // namespace rq
