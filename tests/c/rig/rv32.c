// A Linux process without a C library, for QEMU's user mode.
#include "machine.h"

int main(void);

enum { system_read = 63, system_write = 64, system_exit = 93 };

static int32_t system_call(int32_t number, int32_t first, const void* data, int32_t bytes) {
  register int32_t a0 __asm__("a0") = first;
  register const void* a1 __asm__("a1") = data;
  register int32_t a2 __asm__("a2") = bytes;
  register int32_t a7 __asm__("a7") = number;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
  return a0;
}

int machine_read(void* data, int32_t bytes) { return system_call(system_read, 0, data, bytes) == bytes; }

void machine_write(const void* data, int32_t bytes) { system_call(system_write, 1, data, bytes); }

int machine_measure(int (*run)(void*), void* arena) { return run(arena); }

void _start(void) { system_call(system_exit, main(), 0, 0); }
