#include "numerics/fft.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <utility>

namespace rq {
namespace {

/// cos(x) from `lowest_power` 0, and sin(x) / x from 1, for |x| <= pi / 4.
double alternating_series(double x, int lowest_power) {
  double series = 1;
  for (int power = 18 + lowest_power; power > 1; power -= 2)
    series = 1 - series * (x * x) / (power * (power - 1));
  return series;
}

/// The plain formula, since the library's product may take other paths for infinities.
Fft::Complex complex_product(const Fft::Complex& a, const Fft::Complex& b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

void reverse_index_bits(std::span<Fft::Complex> values) {
  for (size_t i = 1, reversed = 0; i < values.size(); ++i) {
    size_t bit = values.size() / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (i < reversed) std::swap(values[i], values[reversed]);
  }
}

}  // namespace

std::complex<double> unit_root(int64_t k, int64_t n) {
  // The nearest quarter turn is taken out in integers, which leaves at most an eighth of a turn.
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double rest =
      std::numbers::pi / 2 * static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  const double cosine = alternating_series(rest, 0);
  const double sine = rest * alternating_series(rest, 1);
  switch (quarters % 4) {
    case 0: return {cosine, sine};
    case 1: return {-sine, cosine};
    case 2: return {-cosine, -sine};
    default: return {sine, -cosine};
  }
}

Fft::Fft(int64_t length) {
  const auto n = static_cast<uint64_t>(length);
  const auto size = static_cast<int64_t>(std::has_single_bit(n) ? n : std::bit_ceil(2 * n - 1));
  for (int64_t k = 0; k < size / 2; ++k) twiddles_.push_back(std::conj(unit_root(k, size)));
  if (size == length) return;
  padded_.resize(size);
  chirp_spectrum_.resize(size);
  for (uint64_t k = 0; k < n; ++k) {
    const Complex root = unit_root(static_cast<int64_t>(k * k % (2 * n)), 2 * length);
    chirp_.push_back(std::conj(root));
    chirp_spectrum_[k] = chirp_spectrum_[(size - k) % size] = root / static_cast<double>(size);
  }
  butterflies(chirp_spectrum_);
}

void Fft::butterflies(std::span<Complex> values) const {
  reverse_index_bits(values);
  for (size_t half = 1; half < values.size(); half *= 2) {
    const size_t stride = twiddles_.size() / half;
    for (size_t first = 0; first < values.size(); first += 2 * half) {
      for (size_t k = 0; k < half; ++k) {
        const Complex turned = complex_product(values[first + half + k], twiddles_[k * stride]);
        values[first + half + k] = values[first + k] - turned;
        values[first + k] += turned;
      }
    }
  }
}

void Fft::transform(std::span<Complex> values) {
  if (chirp_.empty()) return butterflies(values);
  std::ranges::fill(padded_, Complex());
  for (size_t k = 0; k < values.size(); ++k) padded_[k] = complex_product(values[k], chirp_[k]);
  butterflies(padded_);
  // Between two conjugations, the forward transform is the inverse one.
  for (size_t k = 0; k < padded_.size(); ++k)
    padded_[k] = std::conj(complex_product(padded_[k], chirp_spectrum_[k]));
  butterflies(padded_);
  for (size_t k = 0; k < values.size(); ++k) values[k] = complex_product(std::conj(padded_[k]), chirp_[k]);
}

}  // namespace rq
