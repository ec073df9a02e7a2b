// The CUDA stream that the guide takes its reader to have. The emulator exports only the look-up.
#include <assert.h>
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

static void* cuda_function(const char* name) {
  int (*look_up)(const char*, void**, int, uint64_t, int*);
  *(void**)&look_up = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
  void* address = NULL;
  look_up(name, &address, 12000, 0, NULL);
  return address;
}

static void* make_stream(void) {
  int (*init)(unsigned), (*retain)(void**, int), (*push)(void*), (*create)(void**, unsigned);
  *(void**)&init = cuda_function("cuInit");
  *(void**)&retain = cuda_function("cuDevicePrimaryCtxRetain");
  *(void**)&push = cuda_function("cuCtxPushCurrent");
  *(void**)&create = cuda_function("cuStreamCreate");
  void *context = NULL, *stream = NULL;
  const int failed = init(0) || retain(&context, 0) || push(context) || create(&stream, 1);
  assert(!failed);
  return stream;
}

#define my_stream make_stream()
