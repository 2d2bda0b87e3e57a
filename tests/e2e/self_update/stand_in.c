/* A stand-in for a release of muster. With no macro set, it runs the real binary at the path REAL. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
#ifndef UNUSABLE
  if (count == 2 && strcmp(arguments[1], "--version") == 0) {
    puts("muster 9.9.9");
    return 0;
  }
#endif

#if defined(UNUSABLE)
  fputs("version `GLIBC_9.9' not found\n", stderr);
  return 1;
#elif defined(CRASHES)
  fputs("about to crash\n", stderr);
  return raise(SIGSEGV);
#elif defined(HANGS)
  return pause();
#else
#ifdef CRASHES_IF
  if (access(CRASHES_IF, F_OK) == 0) return raise(SIGSEGV);
#endif
#ifdef RELEASE
  setenv("STAND_IN_RELEASE", RELEASE, 1);
#endif
  return execv(REAL, arguments);
#endif
}
