// One step of the integer LSTM. The gates are in the order input, forget, cell, output.
#include "fixed_point.h"
#include "sums.h"

// Lists have an entry for each gate's input weights, and then one for each gate's recurrent weights.
typedef struct {
  int32_t depth, units, x_zero_point;
  int32_t zero_points[8];
  rq_multiplier by[8];
  rq_multiplier forget, admit, emit;
  int32_t cell_min, cell_max;
  // The argument of tanh is the cell times cell_factor / 2^cell_shift.
  int32_t cell_factor, cell_shift;
  rq_output hidden;
} rq_lstm;

RQ_INLINE int32_t rq_narrow(int64_t value) { return rq_clamp(value, INT16_MIN, INT16_MAX); }

// Stand-in.
#define rq_add_products_X_i8_S rq_add_products_A_B_S

// Updates the cell c, and writes the hidden state that follows h to y. The biases are [4][units].
static void rq_lstm_X_S_T_R(const X* x, const X* h, int16_t* c, X* y, const int8_t* const* weights, const T* biases,
                            const uint16_t* sigmoid, const rq_lstm* how) {
  for (int32_t unit = 0; unit < how->units; ++unit) {
    int32_t gates[4];
    for (int32_t gate = 0; gate < 4; ++gate) {
      const S from_x = rq_add_products_X_i8_S(0, x, how->x_zero_point, weights[gate] + unit * how->depth, how->zero_points[gate], 1, how->depth);
      const S from_h = rq_add_products_X_i8_S(0, h, how->hidden.zero_point, weights[4 + gate] + unit * how->units, how->zero_points[4 + gate], 1, how->units);
      const int32_t sum = rq_narrow(rq_rescale_R((int64_t)from_x + biases[gate * how->units + unit], how->by[gate])) +
                          rq_narrow(rq_rescale_R(from_h, how->by[4 + gate]));
      gates[gate] = gate == 2 ? rq_curve_tanh(sigmoid, 3 * rq_narrow(sum)) : rq_curve_logistic(sigmoid, 3 * rq_narrow(sum));
    }
    const int32_t kept = rq_narrow(rq_rescale_twostep((int64_t)gates[1] * c[unit], how->forget));
    const int32_t admitted = rq_narrow(rq_rescale_twostep((int64_t)gates[0] * gates[2], how->admit));
    c[unit] = (int16_t)rq_clamp(kept + admitted, how->cell_min, how->cell_max);
    const int32_t squashed = rq_curve_tanh(sigmoid, rq_fixed_argument((int64_t)c[unit] * how->cell_factor, how->cell_shift));
    y[unit] = (X)rq_stored(rq_rescale_twostep((int64_t)squashed * gates[3], how->emit), &how->hidden);
  }
}
