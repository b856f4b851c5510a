#include "tools/fitting/moments.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/integers.h"
#include "ir/builder.h"
#include "ops/nn/matmul.h"
#include "tools/fitting/samples.h"

namespace rq::compression {
namespace {

constexpr int64_t widest_block = 1152;  // a 3x3 window over 128 channels
/// The most entries in the `x_by_x` of all blocks together. Only a layer with tens of thousands of inputs
/// gets narrower blocks for it.
constexpr int64_t most_moments = int64_t{1} << 25;
/// Few enough to stay in the cache, and for float32 sums to stay accurate.
constexpr size_t patches_per_flush = 128;
/// From this depth on, the sums are matrix products on the cpu back end, whose bytes are the same everywhere.
constexpr size_t least_wide_depth = 160;
constexpr size_t wide_patches_per_flush = 512;

bool is_wide(const LinearLayer& layer) { return layer.groups == 1 && layer.depth >= least_wide_depth; }

double total_of(std::span<const float> values) { return std::accumulate(values.begin(), values.end(), 0.0); }

size_t first_patch_row(const LinearLayer& layer, const BlockMoments& block) {
  return block.first_row / block.rows() * layer.depth + block.first_column;
}

/// From a batch of patches and their errors, one in each column, to `x_by_x`, the drifts and `drift_by_x`.
Probe sums_of_block(const Matrix& weights, const BlockMoments& block, int threads) {
  const auto columns = static_cast<int64_t>(block.columns());
  const Tensor part =
      Tensor::make({DType::f32, {static_cast<int64_t>(block.rows()), columns}}, [&](const View& all) {
        auto next = all.as<float>().begin();
        for (size_t row = 0; row < block.rows(); ++row) {
          for (const double weight : weights[row].subspan(block.first_column, block.columns()))
            *next++ = static_cast<float>(weight);
        }
      });
  Graph graph;
  Builder builder(graph);
  const Type batch{DType::f32, {columns, wide_patches_per_flush}};
  const ValueId x = graph.add_input("x", batch);
  const ValueId errors = graph.add_input("errors", batch);
  const ValueId x_by_x = builder.add(ops::MatMul{.transposed_b = true}, {x, x});
  const ValueId drifts = builder.add(ops::MatMul{}, {builder.constant(part), errors});
  const ValueId drift_by_x = builder.add(ops::MatMul{.transposed_b = true}, {drifts, x});
  return {graph, {x, errors}, {x_by_x, drifts, drift_by_x}, {.threads = threads}};
}

void add_to(Matrix& sums, const Tensor& terms) {
  const float* next = terms.view().as<float>().data();
  for (size_t row = 0; row < sums.rows(); ++row) {
    for (double& sum : sums[row]) sum += *next++;
  }
}

}  // namespace

MomentCollector::MomentCollector(const LinearLayer& layer, const Matrix& weights, ThreadPool& pool)
    : layer_(layer),
      weights_(weights),
      pool_(pool),
      pending_(layer.groups * layer.depth, is_wide(layer) ? wide_patches_per_flush : patches_per_flush),
      pending_errors_(pending_) {
  const size_t rows = layer.rows / layer.groups;
  const int64_t width =
      std::clamp<int64_t>(most_moments / static_cast<int64_t>(pending_.rows()), 1, widest_block);
  const auto parts = static_cast<size_t>(ceil_div(static_cast<int64_t>(layer.depth), width));
  for (size_t group = 0; group < layer.groups; ++group) {
    for (size_t part = 0; part < parts; ++part) {
      const size_t first = layer.depth * part / parts;
      const size_t columns = layer.depth * (part + 1) / parts - first;
      moments_.blocks.push_back({group * rows, first, std::vector<double>(columns), Matrix(columns, columns),
                                 std::vector<double>(rows), Matrix(rows, columns)});
      if (is_wide(layer)) wide_sums_.push_back(sums_of_block(weights, moments_.blocks.back(), pool.size()));
    }
  }
}

void MomentCollector::add(const ConstView& original, const ConstView& compressed, int64_t most) {
  const Patches original_patches(layer_, original);
  const Patches compressed_patches(layer_, compressed);
  const int64_t count = compressed_patches.count();
  std::vector<float> expected(pending_.rows());
  std::vector<float> found(pending_.rows());
  for (int64_t i = 0; i < std::min(count, most); ++i) {
    const uint64_t draw = split_mix(static_cast<uint64_t>(moments_.patches++));
    const int64_t index = count <= most ? i : static_cast<int64_t>(draw % static_cast<uint64_t>(count));
    original_patches.read(index, expected);
    compressed_patches.read(index, found);
    has_drift_ = has_drift_ || expected != found;
    for (size_t k = 0; k < found.size(); ++k) {
      pending_[k][pending_count_] = found[k];
      pending_errors_[k][pending_count_] = expected[k] - found[k];
    }
    if (++pending_count_ == pending_.columns()) flush();
  }
}

/// `row` counts the rows of `x_by_x`, and then those of `drift_by_x`.
void MomentCollector::add_row(BlockMoments& block, size_t row) {
  const size_t first = first_patch_row(layer_, block);
  const auto x = [&](size_t column) { return pending_[first + column].first(pending_count_); };
  if (row < block.columns()) {
    block.x[row] += total_of(x(row));
    for (size_t k = 0; k <= row; ++k) block.x_by_x[row][k] += dot(x(row), x(k));
    return;
  }
  row -= block.columns();
  std::array<float, patches_per_flush> drift{};
  const std::span<const double> weights = weights_[block.first_row + row].subspan(block.first_column);
  for (size_t k = 0; k < block.columns(); ++k)
    add_scaled(drift, static_cast<float>(weights[k]), pending_errors_[first + k].first(pending_count_));
  block.drift[row] += total_of(drift);
  for (size_t k = 0; k < block.columns(); ++k) block.drift_by_x[row][k] += dot(x(k), drift);
}

void MomentCollector::add_wide_block(size_t index) {
  BlockMoments& block = moments_.blocks[index];
  const Type type{DType::f32, {static_cast<int64_t>(block.columns()), wide_patches_per_flush}};
  const auto batch_of = [&](const MatrixOf<float>& pending) {
    return Tensor::make(type, [&](const View& batch) {
      for (size_t k = 0; k < block.columns(); ++k) {
        std::ranges::copy(pending[block.first_column + k].first(pending_count_),
                          &batch.as<float>()[k * wide_patches_per_flush]);
      }
    });
  };
  const std::vector<Tensor> sums =
      wide_sums_[index].run(std::array{batch_of(pending_), batch_of(pending_errors_)});
  add_to(block.x_by_x, sums[0]);
  add_to(block.drift_by_x, sums[2]);
  for (size_t k = 0; k < block.columns(); ++k)
    block.x[k] += total_of(pending_[block.first_column + k].first(pending_count_));
  const std::span<const float> drifts = sums[1].view().as<float>();
  for (size_t row = 0; row < block.rows(); ++row)
    block.drift[row] += total_of(drifts.subspan(row * wide_patches_per_flush, pending_count_));
}

void MomentCollector::flush() {
  if (is_wide(layer_)) {
    for (size_t i = 0; pending_count_ > 0 && i < wide_sums_.size(); ++i) add_wide_block(i);
    pending_count_ = 0;
    return;
  }
  std::vector<std::pair<BlockMoments*, size_t>> rows;
  for (BlockMoments& block : moments_.blocks) {
    for (size_t row = 0; row < block.columns() + (has_drift_ ? block.rows() : 0); ++row)
      rows.emplace_back(&block, row);
  }
  pool_.run(std::ssize(rows), [&](int64_t task, int /*thread*/) {
    const auto& [block, row] = rows[static_cast<size_t>(task)];
    add_row(*block, row);
  });
  pending_count_ = 0;
}

Moments MomentCollector::finish() && {
  flush();
  for (const BlockMoments& block : moments_.blocks) {
    double total = 0;
    for (size_t k = 0; k < block.columns(); ++k) total += block.x_by_x[k][k];
    for (size_t row = 0; row < block.rows(); ++row)
      total += dot(block.drift_by_x[row], block.drift_by_x[row]);
    require(std::isfinite(total), "on these samples it is infinite, NaN or too large to square");
  }
  return std::move(moments_);
}

}  // namespace rq::compression
