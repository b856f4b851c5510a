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

// Stand-in.
#define rq_quantize_u8(x, y, ...) rq_quantize_Y(x, (Y*)(y), __VA_ARGS__)

// To bytes, with the range of x widened to hold 0. NaN takes no part in it.
static void rq_dynamic_quantize(const float* x, uint8_t* y, int32_t count, float* scale,
                                uint8_t* zero_point) {
  float min = 0;
  float max = 0;
  for (int32_t i = 0; i < count; ++i) {
    min = x[i] < min ? x[i] : min;
    max = x[i] > max ? x[i] : max;
  }
  const float step = (max - min) / 255;
  const float below = -min;
  rq_output output = {0, 0, UINT8_MAX};
  *scale = step > 0 ? step : 1;
  rq_quantize_u8(&below, zero_point, 1, *scale, 0, &output);
  output.zero_point = *zero_point;
  rq_quantize_u8(x, y, count, *scale, 0, &output);
}
