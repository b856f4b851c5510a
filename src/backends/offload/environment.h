// The environment variables that lead to a vendor's library.
#pragma once

#include <sys/auxv.h>

#include <cstdlib>
#include <string>

namespace rq {

/// Empty if it is not set, and in a program with another user's rights, which must not load a library that
/// its caller names. This is glibc's secure_getenv, which Android's C library lacks.
inline std::string trusted_variable(const char* name) {
  const char* value = getauxval(AT_SECURE) == 0 ? std::getenv(name) : nullptr;
  return value != nullptr ? value : "";
}

}  // namespace rq
