// The little linear algebra that fitting needs. Every sum has one order, so results are the same everywhere.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rq::compression {

/// Row-major, and zero at first.
template <class Number>
class MatrixOf {
 public:
  MatrixOf() = default;
  MatrixOf(size_t rows, size_t columns) : rows_(rows), columns_(columns), values_(rows * columns) {}

  size_t rows() const { return rows_; }
  size_t columns() const { return columns_; }
  std::span<Number> operator[](size_t row) { return {values_.data() + row * columns_, columns_}; }
  std::span<const Number> operator[](size_t row) const { return {values_.data() + row * columns_, columns_}; }

 private:
  size_t rows_ = 0;
  size_t columns_ = 0;
  std::vector<Number> values_;
};

using Matrix = MatrixOf<double>;

/// Over the length of `a`.
float dot(std::span<const float> a, std::span<const float> b);
double dot(std::span<const double> a, std::span<const double> b);

/// sum += factor * terms, over the length of `terms`.
void add_scaled(std::span<float> sum, float factor, std::span<const float> terms);
void add_scaled(std::span<double> sum, double factor, std::span<const double> terms);

/// The lower triangular C for which C C' is `matrix`, which must be positive definite.
Matrix cholesky_factor(const Matrix& matrix);

/// Replaces b by the x for which C C' x = b.
void solve_with_factor(const Matrix& factor, std::span<double> b);

}  // namespace rq::compression
