// Between floats and integers, and from one scale to another.
#include "rescale.h"

// Rounds x / scale. A tie goes away from zero, or else to the even neighbour. NaN gives the zero point.
static void rq_quantize_Y(const float* x, Y* y, int32_t count, float scale, int ties_away,
                          const rq_output* output) {
  const float limit = 8589934592.0F;
  for (int32_t i = 0; i < count; ++i) {
    const float steps = x[i] / scale;
    const float size = steps < 0 ? -steps : steps;
    int64_t whole = 0;
    if (size < 8388608.0F) {
      const int32_t below = (int32_t)size;
      const float rest = size - (float)below;
      whole = below + (rest > 0.5F || (rest >= 0.5F && (ties_away || below % 2 != 0)));
    } else if (size > 0) {
      whole = (int64_t)(size < limit ? size : limit);
    }
    y[i] = (Y)rq_stored(steps < 0 ? -whole : whole, output);
  }
}

static void rq_dequantize_X(const X* x, float* y, int32_t count, float scale, int32_t zero_point) {
  for (int32_t i = 0; i < count; ++i)
    y[i] =
        scale * (sizeof(X) < 4 ? (float)((int32_t)x[i] - zero_point) : (float)((int64_t)x[i] - zero_point));
}

static void rq_requantize_X_R_Y(const X* x, Y* y, int32_t count, int32_t zero_point, const rq_multiplier* by,
                                const rq_output* output) {
  for (int32_t i = 0; i < count; ++i)
    y[i] = (Y)rq_stored(rq_rescale_R((int64_t)x[i] - zero_point, *by), output);
}
