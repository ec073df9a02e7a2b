// Definitions for the parts of LLVM that the wheel links statically.
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

#pragma GCC visibility push(hidden)

// Takes the place of the functions that register what the wheel leaves out.
void plait_register_nothing(void) {}

// LLVM's only call that needs glibc 2.36. It makes up the names of temporary files.
uint32_t arc4random(void) {
  uint32_t number;
  if (getrandom(&number, sizeof number, 0) != sizeof number) abort();
  return number;
}
