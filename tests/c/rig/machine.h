// What the driver needs from the machine that it runs on.
#pragma once

#include <stdint.h>

// From the stream of inputs. Returns whether there were that many bytes.
int machine_read(void* data, int32_t bytes);
// To the stream of outputs.
void machine_write(const void* data, int32_t bytes);
// Returns `run(arena)`, and prints what the machine can measure of it.
int machine_measure(int (*run)(void*), void* arena);
