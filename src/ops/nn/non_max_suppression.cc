#include "ops/nn/non_max_suppression.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "base/memory.h"

namespace rq::ops {
namespace {

struct Detection {
  float score;
  int32_t label;
  int32_t box;

  bool comes_before(const Detection& other) const {
    return std::tie(other.score, label, box) < std::tie(score, other.label, other.box);
  }
};

float intersection_over_union(std::span<const float> a, std::span<const float> b) {
  const auto area = [](std::span<const float> box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const auto shared = [&](size_t axis) {
    return std::max(std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]), 0.0F);
  };
  if (area(a) <= 0 || area(b) <= 0) return 0;
  const float intersection = shared(0) * shared(1);
  return intersection / (area(a) + area(b) - intersection);
}

/// The detections taken so far, which live in the results.
class Detections {
 public:
  Detections(const NonMaxSuppression& op, const Call& call)
      : op_(op),
        corners_(call.operand(0).as<float>()),
        boxes_(call.result(0).as<int32_t>()),
        labels_(call.result(1).as<int32_t>()),
        scores_(call.result(2).as<float>()) {
    std::fill(boxes_.begin(), boxes_.end(), -1);
    std::fill(labels_.begin(), labels_.end(), 0);
    std::fill(scores_.begin(), scores_.end(), 0.0F);
  }

  int64_t count() const { return count_; }

  bool may_follow(const Detection& next) const {
    int64_t in_class = 0;
    for (int64_t i = 0; i < count_; ++i) {
      if (labels_[i] != next.label) continue;
      if (intersection_over_union(corners_of(boxes_[i]), corners_of(next.box)) > op_.overlap) return false;
      ++in_class;
    }
    return in_class < op_.most_per_class;
  }

  void take(const Detection& next) {
    scores_[count_] = next.score;
    labels_[count_] = next.label;
    boxes_[count_++] = next.box;
  }

 private:
  std::span<const float> corners_of(int64_t box) const { return corners_.subspan(4 * box, 4); }

  const NonMaxSuppression& op_;
  std::span<const float> corners_;
  std::span<int32_t> boxes_;
  std::span<int32_t> labels_;
  std::span<float> scores_;
  int64_t count_ = 0;
};

}  // namespace

void NonMaxSuppression::infer_encoding(Relation& relation) const {
  require(relation.operand(0).dtype == DType::f32 && relation.operand(1).dtype == DType::f32,
          "expected f32 boxes and scores, found {} and {}", relation.operand(0).dtype,
          relation.operand(1).dtype);
  for (size_t i = 0; i < 4; ++i) relation.assign_dtype(i == 2 ? DType::f32 : DType::i32, i);
}

void NonMaxSuppression::infer_shape(Relation& relation) const {
  const Shape& boxes = relation.shape(0);
  const Shape& scores = relation.shape(1);
  require(boxes.rank() == 2 && scores.rank() == 2 && boxes[1].may_equal(4) && boxes[0].may_equal(scores[0]),
          "expected boxes of shape [n, 4] and scores of [n, classes], found {} and {}", boxes, scores);
  require(capacity >= 0, "expected a capacity of at least 0, found {}", capacity);
  for (size_t i = 0; i < 4; ++i) relation.assign_shape({i == 3 ? 1 : capacity}, i);
}

void NonMaxSuppression::evaluate(const Call& call) const {
  const std::span<const float> scores = call.operand(1).as<float>();
  const int64_t classes = call.operand(1).extents().back();
  const auto count =
      static_cast<size_t>(std::ranges::count_if(scores, [&](float score) { return score >= least_score; }));
  // The usual detector has few enough that a run allocates nothing.
  std::array<Detection, 4096> few;
  const size_t spilled = count > few.size() ? count : 0;
  const MemoryClaim claim(static_cast<int64_t>(spilled * sizeof(Detection)), "the ranking of boxes");
  std::vector<Detection> many(spilled);
  std::span candidates(spilled > 0 ? many.data() : few.data(), count);
  for (size_t i = 0, filled = 0; i < scores.size(); ++i) {
    if (scores[i] >= least_score)
      candidates[filled++] = {scores[i], static_cast<int32_t>(i % classes),
                              static_cast<int32_t>(i / classes)};
  }
  // A heap, since only the first few are usually needed.
  const auto comes_after = [](const Detection& a, const Detection& b) { return b.comes_before(a); };
  std::ranges::make_heap(candidates, comes_after);
  Detections taken(*this, call);
  for (; taken.count() < capacity && !candidates.empty();
       candidates = candidates.first(candidates.size() - 1)) {
    std::ranges::pop_heap(candidates, comes_after);
    if (taken.may_follow(candidates.back())) taken.take(candidates.back());
  }
  call.result(3).set_integer(0, taken.count());
}

// Each score's box may be compared with every box that was kept.
double NonMaxSuppression::inner_work(const Relation& relation) const {
  return static_cast<double>(relation.result().element_count()) *
         static_cast<double>(relation.operand(1).element_count());
}

}  // namespace rq::ops
