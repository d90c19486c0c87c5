// A stand-in for NVIDIA's driver and NCCL, for `dry_run.py`. It describes H100s, takes every kernel that NVRTC has
// compiled and runs none: all reads give one small number. At exit it writes its counts to the file STAND_IN_COUNTS.
// With -DEMULATE it runs the kernels on the CPU instead: see `emulated.c`.
//
//   STAND_IN_CARDS       how many there are (1)
//   STAND_IN_CAPABILITY  their compute capability, such as 86 for 8.6 (90)
//   STAND_IN_VERSION     the driver's version of CUDA (13000)
//   STAND_IN_MEGABYTES   allocations fail beyond this total (no limit)
//   STAND_IN_LOST_AFTER  the card is lost after this many launches (never)
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, LAUNCH_FAILED = 719 };
enum { MODULES, ROUNDED_MODULES, LAUNCHES, UPLOADS, WAITS, ALL_REDUCES, COUNTS };
static const char *const NAMES[COUNTS] = {"modules", "rounded_modules", "launches", "uploads", "waits", "all_reduces"};
static atomic_long counts[COUNTS];

static long setting(const char *name, long usual) {
    const char *value = getenv(name);
    return value ? atol(value) : usual;
}

__attribute__((destructor)) static void write_counts(void) {
    const char *path = getenv("STAND_IN_COUNTS");
    FILE *file = path && !setting("OMPI_COMM_WORLD_RANK", 0) ? fopen(path, "w") : NULL;
    if (!file) return;
    for (int which = 0; which < COUNTS; which++)
        fprintf(file, "%c\"%s\": %ld", which ? ',' : '{', NAMES[which], counts[which]);
    fputs("}\n", file);
    fclose(file);
}

static int health(void) { return counts[LAUNCHES] > setting("STAND_IN_LOST_AFTER", INT64_MAX) ? LAUNCH_FAILED : SUCCESS; }
static int counted(int which) {
    counts[which]++;
    return health();
}
static int give(int *place, int value) { return *place = value, SUCCESS; }

// A caller's further arguments are ignored, which the C calling conventions of x86-64 and AArch64 allow.
#define SUCCEEDS(name) int name(void) { return SUCCESS; }
#define COUNTS_AS(name, which) int name(void) { return counted(which); }
#define OPENS(name) int name(void **handle) { return *handle = (void *)counts, SUCCESS; }

// The cards
SUCCEEDS(cuInit)
int cuDriverGetVersion(int *version) { return give(version, setting("STAND_IN_VERSION", 13000)); }
int cuDeviceGetCount(int *count) { return give(count, setting("STAND_IN_CARDS", 1)); }
int cuDeviceGet(int *card, int index) { return give(card, index); }
int cuDeviceGetName(char *name, int room) { return snprintf(name, room, "H100 stand-in"), SUCCESS; }
int cuDeviceGetPCIBusId(char *id, int room, int card) { return snprintf(id, room, "0000:%02x:00.0", card + 1), SUCCESS; }
int cuDeviceTotalMem_v2(size_t *bytes) { return *bytes = (size_t)80 << 30, SUCCESS; }
int cuDeviceGetAttribute(int *value, int attribute) {
    int capability = setting("STAND_IN_CAPABILITY", 90);
    switch (attribute) {
    case 1: case 2: case 3: return give(value, 1024); // threads in a block, and along x and y
    case 4: return give(value, 64);                   // along z
    case 5: return give(value, INT32_MAX);            // blocks along x
    case 6: case 7: return give(value, 65535);        // along y and z
    case 10: return give(value, 32);                  // a warp
    case 16: return give(value, 132);                 // multiprocessors
    case 75: return give(value, capability / 10);
    case 76: return give(value, capability % 10);
    case 97: return give(value, (capability == 90 ? 227 : 96) << 10); // shared memory
    default: return give(value, 0);
    }
}
int cuGetErrorName(int error, const char **name) {
    return *name = error == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_LAUNCH_FAILED", SUCCESS;
}
int cuGetErrorString(int error, const char **text) { return cuGetErrorName(error, text); }

// Contexts, streams and events
OPENS(cuDevicePrimaryCtxRetain) OPENS(cuCtxGetCurrent) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
OPENS(cuStreamCreate) OPENS(cuStreamCreateWithPriority) SUCCEEDS(cuStreamWaitEvent) SUCCEEDS(cuStreamDestroy_v2)
OPENS(cuEventCreate) SUCCEEDS(cuEventRecord) SUCCEEDS(cuEventQuery) SUCCEEDS(cuEventDestroy_v2)
COUNTS_AS(cuEventSynchronize, WAITS) COUNTS_AS(cuStreamSynchronize, WAITS) COUNTS_AS(cuCtxSynchronize, WAITS)
int cuCtxGetStreamPriorityRange(int *least, int *greatest) { return *least = *greatest = 0; }

// Pinned memory, CUDA_MEMCPY2D, and an attribute that nothing reads
int cuMemAllocHost_v2(void **memory, size_t bytes) { return posix_memalign(memory, 4096, bytes) ? OUT_OF_MEMORY : SUCCESS; }
int cuMemFreeHost(void *memory) { return free(memory), SUCCESS; }
typedef struct { size_t origin[2]; int kind; char *host, *device; void *array; size_t pitch; } End;
typedef struct { End from, to; size_t width, height; } Copy;
static int is_host(const End *end) { return end->kind == 1; }
static char *row_of(const End *end, size_t row) { return (is_host(end) ? end->host : end->device) + row * end->pitch; }
SUCCEEDS(cuFuncSetAttribute)

#ifdef EMULATE
#include "emulated.c"
#else

// Nothing reads the device's memory, so an address only has to tell its allocation's size, in its upper bits.
static atomic_long allocated;
int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    long kilobytes = bytes / 1024 + 1;
    if ((allocated + kilobytes) / 1024 >= setting("STAND_IN_MEGABYTES", INT64_MAX)) return OUT_OF_MEMORY;
    allocated += kilobytes;
    return *address = (uint64_t)kilobytes << 36, SUCCESS;
}
int cuMemFree_v2(uint64_t address) {
    allocated -= address >> 36;
    return SUCCESS;
}

// Four of this byte are the float 7e-4. Zeros would have no kurtosis, which the critic needs.
enum { FILLING = 0x3a };
COUNTS_AS(cuMemcpyHtoDAsync_v2, UPLOADS) SUCCEEDS(cuMemcpyDtoDAsync_v2)
int cuMemcpyDtoHAsync_v2(void *host, uint64_t device, size_t bytes) { return memset(host, FILLING, bytes), health(); }
int cuMemcpy2DAsync_v2(const Copy *copy) {
    if (!is_host(&copy->to)) return counted(UPLOADS);
    for (size_t row = 0; row < copy->height; row++) memset(row_of(&copy->to, row), FILLING, copy->width);
    return health();
}

OPENS(cuModuleGetFunction) COUNTS_AS(cuLaunchKernel, LAUNCHES)
int cuModuleLoadData(void **module, const char *ptx) {
    counts[ROUNDED_MODULES] += strstr(ptx, "mma.") != NULL;
    return *module = (void *)counts, counted(MODULES);
}

SUCCEEDS(ncclGetUniqueId) OPENS(ncclCommInitRank) SUCCEEDS(ncclSend) SUCCEEDS(ncclRecv)
COUNTS_AS(ncclAllReduce, ALL_REDUCES)
#endif
