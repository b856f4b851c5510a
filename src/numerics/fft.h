// The fast Fourier transform, in double precision and with the same bytes everywhere.
#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <vector>

namespace rq {

/// e^(2 pi i k / n), for 0 <= k < n <= 2^50. It is exact on the axes, and elsewhere within 1e-15.
std::complex<double> unit_root(int64_t k, int64_t n);

/// X[k] = the sum of x[j] e^(-2 pi i j k / n), in O(n log n) steps for any n.
///
/// A power of two takes radix-2 butterflies. Any other length takes Bluestein's form: since 2 j k is
/// j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp, which two longer transforms compute.
class Fft {
 public:
  using Complex = std::complex<double>;

  /// A bound on the memory that an object of this length holds.
  static int64_t bytes_for(int64_t length) { return 12 * length * int64_t{sizeof(Complex)}; }
  /// From 1 to 2^32.
  explicit Fft(int64_t length);

  /// In place, on `length` values.
  void transform(std::span<Complex> values);

 private:
  void butterflies(std::span<Complex> values) const;

  std::vector<Complex> twiddles_;
  /// These three are empty for a power of two.
  std::vector<Complex> chirp_;
  std::vector<Complex> chirp_spectrum_;
  std::vector<Complex> padded_;
};

}  // namespace rq
