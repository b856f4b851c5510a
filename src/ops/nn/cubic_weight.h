#pragma once

namespace rq::ops {

/// Keys' cubic convolution kernel at a distance d from 0 to 2. `a` is its slope at a distance of 1.
template <class T>
T cubic_weight(T d, T a) {
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

}  // namespace rq::ops
