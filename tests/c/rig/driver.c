// Runs a generated model on a stream of records. Each is a byte that says whether to reset first, and then
// every input. The outputs of each run go to another stream. ports.h lists the inputs and outputs.
#include "machine.h"
#include "model.h"
#include "ports.h"

// On the host, the address sanitizer guards both ends. Elsewhere the words around it do.
#ifdef __SANITIZE_ADDRESS__
#define GUARD_BYTES 0
#else
#define GUARD_BYTES 64
#endif

static uint8_t memory[GUARD_BYTES + MODEL_ARENA_BYTES + GUARD_BYTES] __attribute__((aligned(8)));

enum { filler = 0xA5, refused_arena = 3, took_bad_arena, short_input, wrote_outside };

static int guards_hold(void) {
  for (int32_t i = 0; i != GUARD_BYTES; ++i) {
    if (memory[i] != filler || memory[GUARD_BYTES + MODEL_ARENA_BYTES + i] != filler) return 0;
  }
  return 1;
}

int main(void) {
  uint8_t* arena = memory + GUARD_BYTES;
  for (uint32_t i = 0; i < sizeof memory; ++i) memory[i] = filler;
  if (model_reset(arena + 1) == 0 || model_run(arena + 1) == 0 || model_run(0) == 0) return took_bad_arena;
  for (uint8_t resets = 0; machine_read(&resets, 1);) {
    if (resets && model_reset(arena) != 0) return refused_arena;
#define READ(k) \
  if (!machine_read(model_input_##k(arena), MODEL_INPUT_##k##_BYTES)) return short_input;
    FOR_EACH_INPUT(READ)
    if (machine_measure(model_run, arena) != 0) return refused_arena;
#define WRITE(k) machine_write(model_output_##k(arena), MODEL_OUTPUT_##k##_BYTES);
    FOR_EACH_OUTPUT(WRITE)
  }
  return guards_hold() ? 0 : wrote_outside;
}
