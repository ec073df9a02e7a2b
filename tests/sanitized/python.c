// Python with a sanitizer's runtime, which a program must have from its start if it is to load
// libraries that were built with one.
#include <Python.h>

// Python does not free all that it allocates.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
__attribute__((visibility("default"))) int __lsan_is_turned_off(void) { return 1; }

int main(int count, char** arguments) { return Py_BytesMain(count, arguments); }
