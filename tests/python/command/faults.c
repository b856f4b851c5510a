// Preloaded into the command, it makes one kind of call to the C library go wrong.
//
//   FAULT=KIND:N   The Nth call of that kind fails: allocation, write, rename or thread.
//   FAULT_LASTS    So does every later one.
//   FAULT_SIGNAL   That call succeeds, but the process is sent the signal with this number.
//   FAULT_COUNT    At exit, the number of such calls goes to this file.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

static const char* fault = "";
static long fault_at;
static atomic_long calls;

__attribute__((constructor)) static void start(void) {
  fault_at = atol(strchr(getenv("FAULT"), ':') + 1);
  fault = getenv("FAULT");
}

__attribute__((destructor)) static void finish(void) {
  const long count = calls;
  fault = "";
  FILE* file = getenv("FAULT_COUNT") ? fopen(getenv("FAULT_COUNT"), "w") : NULL;
  if (file) fprintf(file, "%ld", count), fclose(file);
}

static bool fails(const char* kind, int code) {
  if (strncmp(fault, kind, strlen(kind)) != 0) return false;
  const long call = ++calls;
  if (fault_at == 0 || call < fault_at || (call > fault_at && !getenv("FAULT_LASTS"))) return false;
  if (getenv("FAULT_SIGNAL")) {
    kill(getpid(), atoi(getenv("FAULT_SIGNAL")));
    usleep(10000);  // Time for another thread to receive it.
    return false;
  }
  errno = code;
  return true;
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

void* malloc(size_t size) { return fails("allocation", ENOMEM) ? NULL : __libc_malloc(size); }

void* calloc(size_t count, size_t size) {
  return fails("allocation", ENOMEM) ? NULL : __libc_calloc(count, size);
}

void* aligned_alloc(size_t alignment, size_t size) {
  return fails("allocation", ENOMEM) ? NULL : __libc_memalign(alignment, size);
}

ssize_t write(int file, const void* data, size_t size) {
  return file > STDERR_FILENO && fails("write", ENOSPC) ? -1 : REAL(write)(file, data, size);
}

int fsync(int file) { return fails("write", ENOSPC) ? -1 : REAL(fsync)(file); }

// Giving a file a name needs room in its folder.
int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return fails("rename", ENOSPC) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int rename(const char* from, const char* to) { return fails("rename", ENOSPC) ? -1 : REAL(rename)(from, to); }

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) {
  return fails("thread", EAGAIN) ? EAGAIN : REAL(pthread_create)(thread, attributes, body, argument);
}
