// A stand-in OpenCL runtime. It is the real one in the library REAL, with some of its device's
// properties replaced: TYPE, VENDOR, NAME, UUID_BYTE, MEMORY, NO_COMPILER and NO_DOUBLES. With CRASH
// or HANG, it does that when it is asked for its platforms.

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef int (*GetPlatforms)(unsigned, void ****, unsigned *);
typedef int (*GetInfo)(void *, unsigned, size_t, void *, size_t *);

// The place of clGetDeviceInfo in the table that every object points to.
enum { GET_DEVICE_INFO = 3 };

static GetInfo real_info;

static int give(const void *from, size_t size, void *to, size_t *needed) {
  if (to) memcpy(to, from, size);
  if (needed) *needed = size;
  return 0;
}

#define GIVE(type, value) return give(&(type){value}, sizeof(type), to, needed)

static int info(void *device, unsigned name, size_t size, void *to, size_t *needed) {
#ifdef TYPE
  if (name == 0x1000) GIVE(uint64_t, TYPE);
#endif
#ifdef VENDOR
  if (name == 0x1001) GIVE(uint32_t, VENDOR);
#endif
#ifdef MEMORY
  if (name == 0x101F) GIVE(uint64_t, MEMORY);
#endif
#ifdef NO_COMPILER
  if (name == 0x1028) GIVE(uint32_t, 0);
#endif
#ifdef NO_DOUBLES
  if (name == 0x1032) GIVE(uint64_t, 0);
#endif
#ifdef NAME
  if (name == 0x102B) return give(NAME, sizeof NAME, to, needed);
#endif
#ifdef UUID_BYTE
  char uuid[16], extensions[] = "cl_khr_device_uuid";
  if (name == 0x106A) return give(memset(uuid, UUID_BYTE, 16), 16, to, needed);
  if (name == 0x1030) return give(extensions, sizeof extensions, to, needed);
#endif
  return real_info(device, name, size, to, needed);
}

static int platforms(unsigned length, void ****list, unsigned *count) {
#ifdef CRASH
  abort();
#endif
#ifdef HANG
  for (;;) pause();
#endif
  void *(*lookup)(const char *) = dlsym(dlopen(REAL, RTLD_NOW), "clGetExtensionFunctionAddress");
  int status = ((GetPlatforms)lookup("clIcdGetPlatformIDsKHR"))(length, list, count);
  if (list && !real_info) {
    void **entry = *list[0] + GET_DEVICE_INFO;
    mprotect((void *)((uintptr_t)entry & -getpagesize()), getpagesize(), PROT_READ | PROT_WRITE);
    real_info = (GetInfo)*entry;
    *entry = info;
  }
  return status;
}

void *clGetExtensionFunctionAddress(const char *name) {
  return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : platforms;
}
