#include "tools/fitting/matrix.h"

#include <cmath>
#include <cstring>

namespace rq::compression {
namespace {

// A compiler may not reorder a sum of floats, so the lanes are spelled out.
using FloatLanes = float __attribute__((vector_size(16)));
using DoubleLanes = double __attribute__((vector_size(16)));

template <class Lanes>
[[gnu::always_inline]] inline Lanes lanes_at(const void* address) {
  Lanes lanes;
  std::memcpy(&lanes, address, sizeof lanes);
  return lanes;
}

template <class Lanes, class Number>
Number dot_in_lanes(const Number* a, const Number* b, size_t count) {
  constexpr size_t width = sizeof(Lanes) / sizeof(Number);
  const auto product = [&](size_t at) { return lanes_at<Lanes>(a + at) * lanes_at<Lanes>(b + at); };
  Lanes first{};
  Lanes second{};
  Lanes third{};
  Lanes fourth{};
  size_t i = 0;
  for (; i + 4 * width <= count; i += 4 * width) {
    first += product(i);
    second += product(i + width);
    third += product(i + 2 * width);
    fourth += product(i + 3 * width);
  }
  const Lanes all = (first + second) + (third + fourth);
  Number sum = 0;
  for (size_t lane = 0; lane < width; ++lane) sum += all[lane];
  for (; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

template <class Lanes, class Number>
void add_scaled_in_lanes(Number* sum, Number factor, const Number* terms, size_t count) {
  constexpr size_t width = sizeof(Lanes) / sizeof(Number);
  size_t i = 0;
  for (; i + width <= count; i += width) {
    const Lanes next = lanes_at<Lanes>(sum + i) + factor * lanes_at<Lanes>(terms + i);
    std::memcpy(sum + i, &next, sizeof next);
  }
  for (; i < count; ++i) sum[i] += factor * terms[i];
}

}  // namespace

float dot(std::span<const float> a, std::span<const float> b) {
  return dot_in_lanes<FloatLanes>(a.data(), b.data(), a.size());
}

double dot(std::span<const double> a, std::span<const double> b) {
  return dot_in_lanes<DoubleLanes>(a.data(), b.data(), a.size());
}

void add_scaled(std::span<float> sum, float factor, std::span<const float> terms) {
  add_scaled_in_lanes<FloatLanes>(sum.data(), factor, terms.data(), terms.size());
}

void add_scaled(std::span<double> sum, double factor, std::span<const double> terms) {
  add_scaled_in_lanes<DoubleLanes>(sum.data(), factor, terms.data(), terms.size());
}

Matrix cholesky_factor(const Matrix& matrix) {
  Matrix factor(matrix.rows(), matrix.rows());
  for (size_t i = 0; i < matrix.rows(); ++i) {
    for (size_t j = 0; j <= i; ++j) {
      const double rest = matrix[i][j] - dot(factor[i].first(j), factor[j]);
      // Rounding must not turn a small pivot negative.
      factor[i][j] = j < i ? rest / factor[j][j] : std::sqrt(std::max(rest, 1e-9 * matrix[i][i]));
    }
  }
  return factor;
}

void solve_with_factor(const Matrix& factor, std::span<double> b) {
  for (size_t i = 0; i < b.size(); ++i) b[i] = (b[i] - dot(factor[i].first(i), b)) / factor[i][i];
  for (size_t i = b.size(); i-- > 0;) {
    b[i] /= factor[i][i];
    add_scaled(b, -b[i], factor[i].first(i));
  }
}

}  // namespace rq::compression
