// Stands in for libcuda, as far as listing devices goes. It has seven cards, whose UUIDs are all
// a0 to all a6 in the order of their bus; the later the faster. Card 6 has a MIG instance, all b6.
// CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER work as NVIDIA documents them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CARDS = 7, NO_DEVICE = 100 };
static int cards[CARDS], is_instance[CARDS], count;

int cuDriverGetVersion(int *version) { return *version = getenv("OLD_DRIVER") ? 12040 : 12080, 0; }

int cuInit(unsigned flags) {
  const char *order = getenv("CUDA_DEVICE_ORDER"), *visible = getenv("CUDA_VISIBLE_DEVICES");
  int by_bus = order && !strcmp(order, "PCI_BUS_ID"), card;
  char *list = strdup(visible ? visible : "0,1,2,3,4,5,6");
  count = 0;
  // The list ends at the first entry that names no card.
  for (char *word = strtok(list, ","); word && count < CARDS; word = strtok(NULL, ",")) {
    is_instance[count] = !strncmp(word, "MIG-b6", 6);
    if (is_instance[count]) card = 6;
    else if (sscanf(word, "%d", &card) == 1) card = by_bus ? card : CARDS - 1 - card;
    else if (sscanf(word, "GPU-a%1d", &card) != 1) break;
    if (card < 0 || card >= CARDS) break;
    cards[count++] = card;
  }
  free(list);
  return count ? 0 : NO_DEVICE;
}

int cuDeviceGetCount(int *n) { return *n = count, 0; }
int cuDeviceGet(int *device, int at) { return *device = at, 0; }
int cuDeviceGetUuid(char *uuid, int at) { return memset(uuid, 0xa0 + cards[at], 16), 0; }
int cuDeviceGetUuid_v2(char *uuid, int at) { return memset(uuid, (is_instance[at] ? 0xb0 : 0xa0) + cards[at], 16), 0; }
int cuDeviceGetName(char *name, int size, int at) { return snprintf(name, size, "Card %d", cards[at]), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int at) { return *bytes = (size_t)8 << 30, 0; }
int cuDeviceGetAttribute(int *value, int which, int at) { return *value = 8, 0; }
