// Fourier and Hadamard transforms, and the operators that make real numbers of complex ones.
#include <algorithm>
#include <bit>
#include <cmath>

#include "formats/tflite/arithmetic.h"
#include "formats/tflite/custom_options.h"
#include "formats/tflite/sizes.h"
#include "ops/math/dft.h"
#include "ops/nn/matmul.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"

namespace rq::tflite {
namespace {

using ops::BinaryFunction;

/// Over the last two axes, each cut or filled with zeros to the length in input 1.
void rfft_2d(Translation& node) {
  node.dtype_among({DType::f32});
  const Shape& shape = node.input_type().shape;
  const Extents lengths = node.list(1, "lengths");
  require(shape.rank() >= 2 && lengths.size() == 2 && std::ranges::min(lengths) > 0,
          "expected two positive lengths and an input of at least two axes, found {} and shape {}", lengths,
          shape);
  ValueId spectrum = node.add(ops::Dft{.axis = -2, .length = lengths[1], .one_sided = true},
                              {node.add(ops::Unsqueeze{{-1}}, {node.input()})});
  if (lengths[0] != 1 || !shape[shape.rank() - 2].is(1))
    spectrum = node.add(ops::Dft{.axis = -3, .length = lengths[0]}, {spectrum});
  for (const Part part : {Part::real, Part::imaginary}) {
    node.select_part(part);
    const ValueId index = node.add_constant(Tensor::scalar(static_cast<int64_t>(part)));
    node.define(node.add(ops::Gather{-1}, {spectrum, index}));
  }
}

ValueId complex_part(Translation& node, Part part) {
  if (!node.is_complex_input(0)) unsupported("an input that is not complex64");
  node.select_part(part);
  return node.input();
}

void complex_abs(Translation& node) {
  const auto squared = [&](Part part) {
    const ValueId x = complex_part(node, part);
    return compute(node, BinaryFunction::mul, x, x);
  };
  const ValueId real = squared(Part::real);
  node.define(compute(node, ops::UnaryFunction::sqrt,
                      compute(node, BinaryFunction::add, real, squared(Part::imaginary))));
}

ValueId hadamard_matrix(Translation& node, int64_t size, float magnitude) {
  return node.add_constant(Tensor::make({DType::f32, {size, size}}, [&](const View& matrix) {
    for (int64_t i = 0; i < matrix.size(); ++i) {
      const bool is_negative = std::popcount(static_cast<uint64_t>((i / size) & (i % size))) % 2 != 0;
      matrix.set_number(i, is_negative ? -magnitude : magnitude);
    }
  }));
}

// Sylvester's matrix is a Kronecker product of smaller ones, each of which acts on some bits of the position.
// As in LiteRT, the option `random_binary_vector` takes no part.
void hadamard_rotation(Translation& node) {
  constexpr int64_t largest_factor = 64;
  node.dtype_among({DType::f32});
  const int64_t size = CustomOptions(node.custom_options()).integer("hadamard_size");
  const Shape& shape = node.input_type().shape;
  require(size > 0 && std::has_single_bit(static_cast<uint64_t>(size)) && shape.rank() > 0 &&
              shape.back().known() && shape.back().extent() % size == 0,
          "expected a power of two that divides the last axis of {}, found {}", shape, size);
  int64_t done = std::min(size, largest_factor);
  const ValueId first = hadamard_matrix(node, done, 1 / std::sqrt(static_cast<float>(size)));
  ValueId x = node.add(ops::MatMul{}, {node.reshape(node.input(), {-1, done}), first});
  while (done < size) {
    const int64_t factor = std::min(size / done, largest_factor);
    x = node.add(ops::MatMul{}, {hadamard_matrix(node, factor, 1), node.reshape(x, {-1, factor, done})});
    done *= factor;
  }
  node.define(reshaped(node, x, sizes_of(node, node.input())));
}

}  // namespace

void register_spectra(BuiltinTable& table) {
  using enum schema::Builtin;
  table.insert({{COMPLEX_ABS, complex_abs},
                {IMAG, [](Translation& node) { node.define(complex_part(node, Part::imaginary)); }},
                {REAL, [](Translation& node) { node.define(complex_part(node, Part::real)); }},
                {RFFT2D, rfft_2d}});
}

void register_spectra(CustomTable& table) { table.emplace("aeq.hadamard_rotation", hadamard_rotation); }

}  // namespace rq::tflite
