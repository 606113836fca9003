// The program that cpu/worker.rs starts. Its arguments are each array's file and offset. Standard
// input is a socket, on which it describes the fields and then answers each job with the board.

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

namespace hetmr {

[[noreturn]] static void give_up(const char *what) {
  perror(what);
  _exit(1);
}

template <class Call> static void transfer(Call call, void *data, size_t bytes) {
  for (char *at = static_cast<char *>(data), *end = at + bytes; at < end;) {
    ssize_t moved = call(STDIN_FILENO, at, end - at);
    if (moved <= 0) _exit(0);
    at += moved;
  }
}

static u64 *zeros(u64 count) {
  void *words = calloc(count + 1, sizeof(u64));
  if (!words) give_up("cannot allocate memory");
  return static_cast<u64 *>(words);
}

// Even a `map` that never returns must not outlive its agent.
static void *leave_with_the_agent(void *) {
  pollfd socket = {STDIN_FILENO, POLLRDHUP, 0};
  while (poll(&socket, 1, -1) < 1) continue;
  _exit(0);
}

static const void *mapped(const char *path, const char *offset) {
  int file = open(path, O_RDONLY);
  if (file < 0) give_up(path);
  off_t bytes = lseek(file, 0, SEEK_END);
  if (bytes == 0) return nullptr;
  void *data = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) give_up(path);
  close(file);
  return static_cast<char *>(data) + atoll(offset);
}

}  // namespace hetmr

int main(int count, char **arguments) {
  using namespace hetmr;
  pthread_t watch;
  if (pthread_create(&watch, nullptr, leave_with_the_agent, nullptr)) give_up("no thread");
  // A sweep may crash a thousand times.
  const rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  // What was printed before a crash is what tells most.
  setvbuf(stdout, nullptr, _IONBF, 0);
  for (int slot = 0; 2 * slot + 2 < count; ++slot)
    hetmr_arrays[slot] = mapped(arguments[2 * slot + 1], arguments[2 * slot + 2]);

  u64 description[Last::FIELD * DESCRIPTION_WORDS] = {};
  Keepers::describe(description);
  transfer(write, description, sizeof description);
  for (;;) {
    Launch job;
    transfer(read, &job, sizeof job);
    u64 *starts = zeros(job.segments), *words = zeros(job.words);
    transfer(read, starts, job.segments * sizeof(u64));
    hetmr_run(job, starts, words);
    transfer(write, words, job.words * sizeof(u64));
    free(starts);
    free(words);
  }
}
