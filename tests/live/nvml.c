// Stands in for libnvidia-ml. The processes on every card are the live ones whose ids are in the
// file that ON_CARD names.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct Process {
  unsigned pid;
  unsigned long long memory;
  unsigned instances[2];
};

int nvmlInit_v2(void) { return 0; }

int nvmlDeviceGetHandleByUUID(const char *uuid, void **device) { return 0; }

int nvmlDeviceGetComputeRunningProcesses_v2(void *device, unsigned *count, struct Process *all) {
  FILE *file = fopen(getenv("ON_CARD"), "r");
  *count = 0;
  while (file && fscanf(file, "%u", &all[*count].pid) == 1) *count += getpgid(all[*count].pid) > 0;
  return file ? fclose(file) : 0;
}
