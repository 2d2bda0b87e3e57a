/* Preloaded into a process, this moves its wall clock ahead by SKEW_SECONDS. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
  const char *skew = getenv("SKEW_SECONDS");
  int result = syscall(SYS_clock_gettime, clock, time);
  if (result == 0 && clock == CLOCK_REALTIME && skew) time->tv_sec += atol(skew);
  return result;
}
