// The stand-in's memory and kernels when it is built with -DEMULATE. It then stands in for NVRTC too: a kernel's
// CUDA C++ is compiled for the CPU after `emulated.hpp`, which is the file STAND_IN_PRELUDE, and is run there.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

// New memory is NaN, so that a value that was never written shows.
int cuMemAlloc_v2(void **memory, size_t bytes) {
    return posix_memalign(memory, 512, bytes) ? OUT_OF_MEMORY : (memset(*memory, 0xff, bytes), SUCCESS);
}
int cuMemFree_v2(void *memory) { return free(memory), SUCCESS; }

#define COPIES(name) int name(void *to, const void *from, size_t bytes) { return memcpy(to, from, bytes), SUCCESS; }
COPIES(cuMemcpyHtoDAsync_v2) COPIES(cuMemcpyDtoHAsync_v2) COPIES(cuMemcpyDtoDAsync_v2)
int cuMemcpy2DAsync_v2(const Copy *copy) {
    for (size_t row = 0; row < copy->height; row++)
        memcpy(row_of(&copy->to, row), row_of(&copy->from, row), copy->width);
    return SUCCESS;
}

// The source passes for its own PTX.
int nvrtcVersion(int *major, int *minor) { return give(major, 13), give(minor, 0); }
int nvrtcGetNumSupportedArchs(int *count) { return give(count, 1); }
int nvrtcGetSupportedArchs(int *capabilities) { return give(capabilities, 90); }
int nvrtcCreateProgram(char **program, const char *source) { return *program = strdup(source), SUCCESS; }
SUCCEEDS(nvrtcCompileProgram)
int nvrtcGetPTXSize(const char *program, size_t *bytes) { return *bytes = strlen(program) + 1, SUCCESS; }
int nvrtcGetPTX(const char *program, char *ptx) { return strcpy(ptx, program), SUCCESS; }
int cuModuleLoadData(char **module, const char *ptx) { return nvrtcCreateProgram(module, ptx); }

typedef void Launch(const unsigned sizes[7], void **arguments);

// Kernels are kept in the folder STAND_IN_KERNELS, under a hash of their source.
int cuModuleGetFunction(Launch **function, const char *source, const char *name) {
    uint64_t hash = 0;
    for (const char *at = source; *at; at++) hash = hash * 1099511628211u + *at;
    char path[1024], command[4096];
    snprintf(path, sizeof path, "%s/%lx.so", getenv("STAND_IN_KERNELS"), hash);
    if (access(path, R_OK)) {
        snprintf(command, sizeof command,
                 "sed -E '/^#include|^typedef .*int64_t;/d; s/extern __shared__ [^;]* (\\w+)\\[\\];/char *\\1 = shared_memory;/' |"
                 "c++ -x c++ -std=c++17 -O1 -w -fno-strict-aliasing -fsanitize=alignment -fsanitize-undefined-trap-on-error"
                 " -shared -fPIC -fvisibility=hidden -include \"$STAND_IN_PRELUDE\" - -o '%s'", path);
        FILE *compiler = popen(command, "w");
        fprintf(compiler, "%s\nLAUNCHES(%s, %d)\n", source, name, strstr(source, "_sync") != NULL);
        if (pclose(compiler)) return LAUNCH_FAILED;
    }
    return *function = dlsym(dlopen(path, RTLD_NOW), "launch"), SUCCESS;
}

int cuLaunchKernel(Launch *function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth,
                   unsigned shared_bytes, void *stream, void **arguments) {
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_at_a_time);
    function((unsigned[]){x, y, z, width, height, depth, shared_bytes}, arguments);
    return pthread_mutex_unlock(&one_at_a_time);
}
