#include "kernels/loops/isa.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

struct WeightPairs {
  REQUANT_INLINE WeightPairs(const StoredPanel& panel, int64_t word, int v) {
    const U16 stored = as<U16>(load<U8>(panel.rows + (word * tile_vectors + v) * vector_bytes) ^ panel.flip);
    const I16 zero_points = load<I16>(panel.zero_points + 2 * v * lanes);
    first = as<I16>(stored & 0xff) - zero_points;
    second = as<I16>(stored >> 8) - zero_points;
  }

  REQUANT_INLINE I16 total() const { return first + second; }
  REQUANT_INLINE I16 positive_total() const { return max(first, I16{}) + max(second, I16{}); }

  I16 first;
  I16 second;
};

REQUANT_INLINE U16 low_bytes_of(I16 first, I16 second) {
  return (as<U16>(first) & 0xff) | as<U16>(second) << 8;
}

/// Stores a bit for each lane of a comparison. The multiplication adds up the four lanes of a word.
REQUANT_INLINE void store_bits(uint8_t* to, I16 truths) {
  using U64 [[gnu::vector_size(vector_bytes)]] = uint64_t;
  const U64 words = as<U64>(truths) & 0x0008'0004'0002'0001;
  unroll<lanes / 4>([&](int i) REQUANT_LAMBDA {
    to[i] = static_cast<uint8_t>((words[2 * i] | words[2 * i + 1] << 4) * 0x0001'0001'0001'0001 >> 48);
  });
}

}  // namespace

void sum_panel(const StoredPanel& shared_panel, int32_t* totals, int32_t* positives) {
  const StoredPanel panel = shared_panel;
  const I16 ones = splat<I16>(int16_t{1});
  for (int v = 0; v < tile_vectors; ++v) {
    I32 total{};
    I32 positive{};
    for (int64_t word = 0; word < panel.words; ++word) {
      const WeightPairs pairs(panel, word, v);
      total += dot2(pairs.total(), ones);
      positive += dot2(pairs.positive_total(), ones);
    }
    store(totals + v * lanes, total);
    store(positives + v * lanes, positive);
  }
}

void survey_panel(const PanelSurvey& shared_job) {
  const PanelSurvey job = shared_job;
  constexpr int16_t limit = has_dot_product ? INT16_MAX : sum_budget;
  for (int64_t vector = 0; vector < job.stored.words * tile_vectors; ++vector) {
    const int v = static_cast<int>(vector % tile_vectors);
    WeightPairs pairs(job.stored, vector / tile_vectors, v);
    const I16 live = load<I16>(job.live + 2 * v * lanes);
    pairs.first &= live;
    pairs.second &= live;
    const I16 total = pairs.total();
    store(job.weights + vector * vector_bytes, low_bytes_of(pairs.first, pairs.second));
    if constexpr (!has_dot_product) {
      const I16 positive = pairs.positive_total();
      store(job.totals + vector * vector_bytes, low_bytes_of(positive, positive - total));
    }
    const I16 past_int8 = ((pairs.first + 128) | (pairs.second + 128)) >> 8 != 0;
    store_bits(job.unsafe + vector * lanes / 4, past_int8 | (max(total, -total) > limit));
  }
}

}  // namespace rq::kernels::REQUANT_ISA
