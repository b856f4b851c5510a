#include <stdio.h>

#include "machine.h"

int machine_read(void* data, int32_t bytes) { return fread(data, 1, (size_t)bytes, stdin) == (size_t)bytes; }

void machine_write(const void* data, int32_t bytes) { fwrite(data, 1, (size_t)bytes, stdout); }

int machine_measure(int (*run)(void*), void* arena) { return run(arena); }
