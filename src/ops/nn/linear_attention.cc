#include "ops/nn/linear_attention.h"

#include <algorithm>
#include <vector>

#include "base/checked.h"
#include "numerics/float_math.h"

namespace rq::ops {
namespace {

/// The steps of the recurrence. `token` counts through the whole batch.
class HeadStates {
 public:
  using enum LinearAttention::Operand;

  HeadStates(const LinearAttention& op, const Call& call)
      : op_(op),
        call_(call),
        key_width_(call.operand(keys).extents()[2] / op.key_heads),
        value_width_(call.operand(values).extents()[2] / op.value_heads),
        change_(value_width_) {}

  int64_t state_size() const { return key_width_ * value_width_; }

  void update(float* state, int64_t token, int64_t head) {
    const float* key = row(keys, token) + head / (op_.value_heads / op_.key_heads) * key_width_;
    const float* value = row(values, token) + head * value_width_;
    if (call_.operand(decays)) decay(state, token, head);
    if (call_.operand(rates)) {
      const float rate = row(rates, token)[call_.operand(rates).extents()[2] == 1 ? 0 : head];
      multiply(state, key, change_.data());
      for (int64_t j = 0; j < value_width_; ++j) change_[j] = rate * (value[j] - change_[j]);
      value = change_.data();
    }
    for (int64_t i = 0; i < key_width_; ++i) {
      for (int64_t j = 0; j < value_width_; ++j) state[i * value_width_ + j] += key[i] * value[j];
    }
  }

  void read(const float* state, int64_t token, int64_t head) const {
    const float scale = op_.scale != 0 ? op_.scale : float_math::rsqrt(static_cast<float>(key_width_));
    const int64_t heads = std::max(op_.query_heads, op_.value_heads);
    const int64_t readers = heads / op_.value_heads;
    for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
      float* y = call_.result().as<float>().data() + (token * heads + reader) * value_width_;
      multiply(state, row(queries, token) + reader / (heads / op_.query_heads) * key_width_, y);
      for (int64_t j = 0; j < value_width_; ++j) y[j] *= scale;
    }
  }

 private:
  const float* row(LinearAttention::Operand operand, int64_t token) const {
    return call_.operand(operand).as<float>().data() + token * call_.operand(operand).extents()[2];
  }

  void decay(float* state, int64_t token, int64_t head) const {
    const bool by_row = call_.operand(decays).extents()[2] != op_.value_heads;
    for (int64_t i = 0; i < key_width_; ++i) {
      const float factor = float_math::exp(row(decays, token)[by_row ? head * key_width_ + i : head]);
      for (int64_t j = 0; j < value_width_; ++j) state[i * value_width_ + j] *= factor;
    }
  }

  /// S^T x.
  void multiply(const float* state, const float* x, float* sums) const {
    std::fill_n(sums, value_width_, 0.0F);
    for (int64_t i = 0; i < key_width_; ++i) {
      for (int64_t j = 0; j < value_width_; ++j) sums[j] += x[i] * state[i * value_width_ + j];
    }
  }

  const LinearAttention& op_;
  const Call& call_;
  int64_t key_width_;
  int64_t value_width_;
  std::vector<float> change_;
};

Dim width_of_heads(const Shape& packed, int64_t heads) {
  require(packed.rank() == 3, "expected [batch, tokens, heads * width], found shape {}", packed);
  if (!packed[2].known()) return {};
  require(!packed[2].is(0) && packed[2].extent() % heads == 0, "expected {} heads, found shape {}", heads,
          packed);
  return packed[2].extent() / heads;
}

}  // namespace

void LinearAttention::infer_encoding(Relation& relation) const {
  require(query_heads > 0 && key_heads > 0 && value_heads > 0 && query_heads % key_heads == 0 &&
              value_heads % key_heads == 0 && std::min(query_heads, value_heads) == key_heads,
          "expected that the queries or the values have a multiple of the keys' {} heads, and the others as "
          "many, found {} and {}",
          key_heads, query_heads, value_heads);
  require(relation.result_count() == 2 || relation.result_count() == 3, "expected 2 or 3 results, found {}",
          relation.result_count());
  for (size_t i = 0; i < relation.operand_count(); ++i) {
    if (relation.has(i))
      require(relation.operand(i).dtype == DType::f32, "expected f32 for operand {}, found {}", i,
              relation.operand(i));
  }
  for (size_t i = 0; i < relation.result_count(); ++i) relation.copy_encoding({DType::f32}, i);
}

void LinearAttention::infer_shape(Relation& relation) const {
  const Dim key_width = width_of_heads(relation.shape(queries), query_heads);
  const Dim value_width = width_of_heads(relation.shape(values), value_heads);
  const Dim& batch = relation.shape(queries)[0];
  const Dim& tokens = relation.shape(queries)[1];
  const auto expect = [&](Operand operand, std::string_view role, const Shape& shape) {
    if (relation.has(operand))
      in_context([&] { return role; }, [&] { unify(relation.shape(operand), shape); });
  };
  const auto ends_in = [&](Operand operand, int64_t extent) {
    return relation.has(operand) && relation.shape(operand).rank() == 3 &&
           relation.shape(operand)[2].may_equal(extent);
  };
  const Shape state = {batch, value_heads, key_width, value_width};
  expect(keys, "the keys", {batch, tokens, key_width * key_heads});
  expect(values, "the values", {batch, tokens, Dim()});
  expect(first_state, "the state", state);
  expect(decays, "the decay",
         {batch, tokens, ends_in(decays, value_heads) ? Dim(value_heads) : key_width * value_heads});
  expect(rates, "the rate", {batch, tokens, ends_in(rates, 1) ? 1 : value_heads});
  relation.assign_shape({batch, tokens, value_width * std::max(query_heads, value_heads)}, output);
  relation.assign_shape(state, last_state);
  if (relation.result_count() > all_states)
    relation.assign_shape({batch, tokens, value_heads, key_width, value_width}, all_states);
}

void LinearAttention::evaluate(const Call& call) const {
  const std::span<float> states = call.result(last_state).as<float>();
  if (states.empty()) return;
  std::ranges::fill(states, 0.0F);
  if (call.operand(first_state)) std::ranges::copy(call.operand(first_state).as<float>(), states.begin());
  HeadStates steps(*this, call);
  const int64_t size = steps.state_size();
  const int64_t tokens = call.operand(queries).extents()[1];
  for_each_position({call.operand(queries).extents()[0], value_heads}, [&](const Extents& at, int64_t index) {
    float* state = &states[index * size];
    for (int64_t token = at[0] * tokens; token < (at[0] + 1) * tokens; ++token) {
      steps.update(state, token, at[1]);
      steps.read(state, token, at[1]);
      if (call.results.size() > all_states)
        std::copy_n(state, size, &call.result(all_states).as<float>()[(token * value_heads + at[1]) * size]);
    }
  });
}

int64_t LinearAttention::macs(const Relation& relation) const {
  return checked_mul(relation.result().element_count() + 2 * relation.operand(values).element_count(),
                     relation.shape(keys)[2].extent() / key_heads);
}

}  // namespace rq::ops
