// A stand-in for both the CUDA driver and NVRTC, so that the binary's GPU paths for `kernel` and `bfs`
// run where there is no GPU. It compiles with `c++` against EMULATOR, the header with which the
// harness's own tests emulate a GPU. It keeps those rules of the driver that the path depends on: a
// launch returns at once, a thread needs a context, new memory is rubbish, and a crash is permanent.

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>

enum { SUCCESS, INVALID_CONTEXT = 201, NOT_FOUND = 500, NOT_READY = 600, ILLEGAL_ADDRESS = 700 };

struct Stream {
  std::atomic<bool> is_busy;
};

struct Program {
  std::string text, log, code;
};

// Takes a copy of a launch's arguments, and returns what runs it.
using Function = void (*(*)(void **arguments, void *copy))(void *copy);

static const char LAUNCHERS[] = R"(
struct Arguments { hetmr::Launch job; hetmr::u64 *starts, *words; hetmr::u32 *stop; };
static Arguments given;
template <class T> static void take(T &to, void *from) { memcpy(&to, from, sizeof to); }
extern "C" void (*launch_hetmr_describe(void **from, Arguments *to))(Arguments *) {
  take(to->words, from[0]);
  return [](Arguments *copy) { hetmr_describe(copy->words); };
}
extern "C" void (*launch_hetmr_sweep(void **from, Arguments *to))(Arguments *) {
  take(to->job, from[0]), take(to->starts, from[1]), take(to->words, from[2]), take(to->stop, from[3]);
  return [](Arguments *copy) {
    given = *copy;
    emulator::launch([] { hetmr_sweep(given.job, given.starts, given.words, given.stop); });
  };
}
)";

static std::atomic<int> crash;
static thread_local void *context;

static int status() { return context ? crash.load() : INVALID_CONTEXT; }

static int drained(Stream *stream) {
  while (stream->is_busy && !crash) usleep(100);
  return status();
}

static int copy(void *to, const void *from, size_t bytes, Stream *stream) {
  if (drained(stream) == SUCCESS) memcpy(to, from, bytes);
  return status();
}

static void on_crash(int) {
  crash = ILLEGAL_ADDRESS;
  for (;;) pause();
}

static std::string take_file(const std::string &path) {
  std::stringstream content;
  content << std::ifstream(path).rdbuf();
  unlink(path.c_str());
  return content.str();
}

static std::string new_file(const std::string &content) {
  std::string path = getenv("TMPDIR") + std::string("/pretend-XXXXXX");
  close(mkstemp(path.data()));
  std::ofstream(path) << content;
  return path;
}

template <class T, class Value> static int give(T *to, Value value) { return *to = value, SUCCESS; }
static int give_bytes(char *to, const std::string &bytes) { return bytes.copy(to, -1), SUCCESS; }

extern "C" {

int cuInit(unsigned) { return SUCCESS; }
int cuDriverGetVersion(int *version) { return give(version, 12040); }
int cuGetErrorName(int, const char **name) { return give(name, "pretended"); }
int cuGetErrorString(int, const char **words) { return give(words, "a pretended error"); }
int cuDeviceGetCount(int *count) { return give(count, 1); }
int cuDeviceGet(int *device, int index) { return give(device, index); }
int cuDeviceGetName(char *name, int, int) { return strcpy(name, "Pretend GPU"), SUCCESS; }
int cuDeviceGetUuid(char *uuid, int) { return memset(uuid, 7, 16), SUCCESS; }
int cuDeviceGetUuid_v2(char *uuid, int) { return cuDeviceGetUuid(uuid, 0); }
int cuDeviceTotalMem_v2(size_t *bytes, int) { return give(bytes, 1 << 30); }
int cuMemGetInfo_v2(size_t *free, size_t *total) {
  const char *pretended = getenv("PRETEND_FREE_BYTES");
  return cuDeviceTotalMem_v2(total, 0), *free = pretended ? atol(pretended) : *total, status();
}
// One multiprocessor (16) of compute capability 9 or PRETEND_MAJOR (75), with 48 KiB for a block (8).
// It has a watchdog (17) if PRETEND_DISPLAY is set.
int cuDeviceGetAttribute(int *value, int what, int) {
  if (what == 17) return give(value, getenv("PRETEND_DISPLAY") != nullptr);
  const char *major = getenv("PRETEND_MAJOR");
  return give(value, what == 75 ? atoi(major ? major : "9") : what == 8 ? 48 << 10 : what == 16);
}
int cuDevicePrimaryCtxRetain(void **made, int) { return give(made, &crash); }
int cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
int cuCtxGetCurrent(void **current) { return give(current, context); }
int cuCtxSetCurrent(void *current) { return give(&context, current); }
int cuCtxSynchronize() { return status(); }

int cuStreamCreate(Stream **stream, unsigned) { return *stream = new Stream{}, status(); }
int cuStreamSynchronize(Stream *stream) { return drained(stream); }
int cuStreamDestroy_v2(Stream *) { return status(); }
int cuEventCreate(Stream ***event, unsigned) { return *event = new Stream *, status(); }
int cuEventRecord(Stream **event, Stream *stream) { return *event = stream, status(); }
int cuEventQuery(Stream **event) { return crash ? crash.load() : (*event)->is_busy * NOT_READY; }
int cuEventDestroy_v2(Stream **) { return status(); }

// Each allocation ends at a page that cannot be touched.
int cuMemAlloc_v2(char **memory, size_t bytes) {
  size_t free, total;
  if (cuMemGetInfo_v2(&free, &total), bytes > free) return 2;  // CUDA_ERROR_OUT_OF_MEMORY
  size_t page = getpagesize(), room = (bytes + page - 1) / page * page;
  auto start = (char *)mmap(0, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  memset(start, 0xa5, room);
  mprotect(start + room, page, PROT_NONE);
  return *memory = start + (room - bytes) / 8 * 8, status();
}
int cuMemFree_v2(char *) { return status(); }
int cuMemsetD8Async(char *to, unsigned char byte, size_t bytes, Stream *stream) {
  return copy(to, std::string(bytes, byte).data(), bytes, stream);
}
int cuMemcpyHtoDAsync_v2(char *to, char *from, size_t n, Stream *on) { return copy(to, from, n, on); }
int cuMemcpyDtoHAsync_v2(char *to, char *from, size_t n, Stream *on) { return copy(to, from, n, on); }

// An image is its length in decimal, a space, and a shared library. PRETEND_MODULE names one that
// stands in for a shipped image.
int cuModuleLoadData(void **module, const char *image) {
  if (const char *built = getenv("PRETEND_MODULE")) {
    return (*module = dlopen(built, RTLD_NOW)) ? status() : NOT_FOUND;
  }
  std::string path = new_file({strchr(image, ' ') + 1, size_t(atol(image))});
  *module = dlopen(path.c_str(), RTLD_NOW);
  unlink(path.c_str());
  return *module ? status() : NOT_FOUND;
}
int cuModuleUnload(void *) { return status(); }
int cuModuleGetFunction(void **function, void *module, const char *name) {
  *function = dlsym(module, ("launch_" + std::string(name)).c_str());
  return *function ? status() : NOT_FOUND;
}
int cuModuleGetGlobal_v2(void **address, size_t *bytes, void *module, const char *name) {
  *address = dlsym(module, name);
  *bytes = *static_cast<size_t *>(dlsym(module, "array_bytes"));
  return *address ? status() : NOT_FOUND;
}
int cuFuncGetAttribute(int *static_shared_bytes, ...) { return *static_shared_bytes = 1024, status(); }
int cuFuncSetAttribute(...) { return status(); }
int cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, ...) { return *blocks = 3, status(); }

int cuLaunchKernel(Function function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   unsigned, Stream *stream, void **arguments, void **) {
  if (drained(stream) != SUCCESS) return status();
  for (int number : {SIGSEGV, SIGABRT}) signal(number, on_crash);
  void *copy = malloc(1024);
  stream->is_busy = true;
  std::thread([=, run = function(arguments, copy)] {
    static std::mutex card;
    std::lock_guard turn(card);
    run(copy);
    fflush(stdout);
    free(copy);
    stream->is_busy = false;
  }).detach();
  return SUCCESS;
}

int nvrtcVersion(int *major, int *minor) { return *major = 12, give(minor, 4); }
int nvrtcGetNumSupportedArchs(int *count) { return give(count, 1); }
int nvrtcGetSupportedArchs(int *targets) { return give(targets, 90); }
int nvrtcCreateProgram(Program **program, const char *text, ...) {
  return give(program, new Program{text, "", ""});
}
int nvrtcDestroyProgram(Program **program) { return delete *program, SUCCESS; }

int nvrtcCompileProgram(Program *program, ...) {
  std::string sizes = "extern \"C\" { size_t array_bytes = sizeof hetmr_arrays; }\n";
  std::string file = new_file(program->text + LAUNCHERS + sizes);
  int failed = system(("LC_ALL=C c++ -std=c++17 -O1 -ffp-contract=off -shared -fPIC -DHETMR_BLOCK=256 "
                       "-include '" EMULATOR "' -x c++ " + file + " -o " + file + ".so 2>" + file + ".log")
                          .c_str());
  take_file(file);
  program->log = take_file(file + ".log") + '\0';
  program->code = take_file(file + ".so");
  program->code.insert(0, std::to_string(program->code.size()) + " ");
  return failed != 0;
}

int nvrtcGetProgramLogSize(Program *program, size_t *size) { return give(size, program->log.size()); }
int nvrtcGetProgramLog(Program *program, char *log) { return give_bytes(log, program->log); }
int nvrtcGetCUBINSize(Program *program, size_t *size) { return give(size, program->code.size()); }
int nvrtcGetCUBIN(Program *program, char *code) { return give_bytes(code, program->code); }
int nvrtcGetPTXSize(Program *program, size_t *size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetPTX(Program *program, char *code) { return nvrtcGetCUBIN(program, code); }
}
