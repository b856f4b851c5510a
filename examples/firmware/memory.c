// A C compiler may turn any loop into a call of one of these. A firmware with a C library has them already.
#include <stddef.h>

void* memmove(void* to, const void* from, size_t bytes) {
  unsigned char* target = to;
  const unsigned char* source = from;
  if (target < source) {
    for (size_t i = 0; i < bytes; ++i) target[i] = source[i];
  } else {
    while (bytes-- > 0) target[bytes] = source[bytes];
  }
  return to;
}

void* memcpy(void* to, const void* from, size_t bytes) { return memmove(to, from, bytes); }

void* memset(void* to, int value, size_t bytes) {
  unsigned char* target = to;
  while (bytes-- > 0) target[bytes] = (unsigned char)value;
  return to;
}
