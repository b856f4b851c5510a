#pragma once

#include <ctime>
#include <utility>

namespace rq {

class Stopwatch {
 public:
  /// Seconds since the last lap, or since construction.
  double lap() {
    const timespec before = std::exchange(last_, now());
    return static_cast<double>(last_.tv_sec - before.tv_sec) +
           1e-9 * static_cast<double>(last_.tv_nsec - before.tv_nsec);
  }

 private:
  static timespec now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time;
  }
  timespec last_ = now();
};

}  // namespace rq
