// Writing one operand of a concatenation into its result, as runs that lie `step` elements apart there.
#include "indices.h"

static void rq_copy_runs_T(const T* x, T* y, int32_t runs, int32_t length, int32_t step) {
  for (int32_t run = 0; run < runs; ++run)
    rq_copy(y + run * step, x + run * length, length * (int32_t)sizeof(T));
}

// Element i of a compressed constant is in table i / run % tables.
typedef struct {
  int32_t bits, tables, entries, run;
} rq_palette;

static void rq_decode_runs_T(const rq_palette* palette, const T* tables, const uint8_t* indices, T* y,
                             int32_t runs, int32_t length, int32_t step) {
  for (int32_t run = 0, i = 0; run < runs; ++run) {
    for (int32_t k = 0; k < length; ++k, ++i) {
      const T* table = tables + i / palette->run % palette->tables * palette->entries;
      y[run * step + k] = table[rq_index(indices, palette->bits, i)];
    }
  }
}
