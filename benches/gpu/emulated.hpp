// As much of CUDA C++ as the kernels use, for the CPU. A block's threads are coroutines, and each warp runs as far
// as it can before the next begins, so a missing barrier shows. A misaligned vector or fragment ends the process.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <utility>

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)

static struct { unsigned x, y, z; } gridDim, blockDim, blockIdx, threadIdx;
static char *shared_memory;
static const unsigned warpSize = 32;

enum Stop { FINISHED, AT_WARP_BARRIER, AT_BLOCK_BARRIER };
static ucontext_t scheduler, threads[1024];
static unsigned current;
static Stop stops[1024];

static void stop(Stop why) { stops[current] = why, swapcontext(&threads[current], &scheduler); }
static void __syncthreads() { stop(AT_BLOCK_BARRIER); }
static void __syncwarp() { stop(AT_WARP_BARRIER); }

static unsigned __umulhi(uint64_t a, uint64_t b) { return a * b >> 32; }
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }

static uint32_t __float_as_uint(float value) { return __builtin_bit_cast(uint32_t, value); }
static float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }

struct __nv_bfloat16 {
    uint16_t bits;
    __nv_bfloat16() = default;
    __nv_bfloat16(float value) : bits((__float_as_uint(value) + 0x7fff + (__float_as_uint(value) >> 16 & 1)) >> 16) {}
    operator float() const { return __uint_as_float(uint32_t(bits) << 16); }
};
struct alignas(4) __nv_bfloat162 { __nv_bfloat16 x, y; };
struct alignas(8) float2 { float x, y; };
static __nv_bfloat162 __float22bfloat162_rn(float2 pair) { return {pair.x, pair.y}; }

// A warp's first thread holds each fragment whole, and does all the work.
namespace nvcuda::wmma {
struct matrix_a; struct matrix_b; struct accumulator; struct row_major; struct col_major;
namespace precision { struct tf32; }
enum layout_t { mem_row_major };
static float __float_to_tf32(float value) { return __uint_as_float(__float_as_uint(value) + 0x1000 & ~0x1fff); }

template <class Use, int M, int N, int K, class Type, class Order = row_major> struct fragment {
    static constexpr int rows = std::is_same_v<Use, matrix_b> ? K : M, columns = std::is_same_v<Use, matrix_a> ? K : N;
    float at[rows][columns];

    template <class Value, class Visit> void each(Value *memory, unsigned stride, Visit visit) {
        if (uintptr_t(memory) % 32 || stride * sizeof *memory % 16) abort();
        for (int row = 0; row < rows && current % warpSize == 0; row++)
            for (int column = 0; column < columns; column++)
                visit(at[row][column], memory[std::is_same_v<Order, row_major> ? row * stride + column : column * stride + row]);
    }
};
template <class F> void fill_fragment(F &fragment, float value) {
    for (auto &row : fragment.at) for (float &entry : row) entry = value;
}
template <class F, class Value> void load_matrix_sync(F &fragment, Value *memory, unsigned stride) {
    fragment.each(memory, stride, [](float &entry, Value &value) { entry = value; });
}
template <class F> void store_matrix_sync(float *memory, F &fragment, unsigned stride, layout_t) {
    fragment.each(memory, stride, [](float &entry, float &value) { value = entry; });
}
template <class C, class A, class B> void mma_sync(C &result, A &a, B &b, C &before) {
    for (int row = 0; row < C::rows && current % warpSize == 0; row++)
        for (int column = 0; column < C::columns; column++) {
            float sum = before.at[row][column];
            for (int term = 0; term < A::columns; term++) sum += a.at[row][term] * b.at[term][column];
            result.at[row][column] = sum;
        }
}
}

static void enter(unsigned thread) {
    current = thread;
    threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / (blockDim.x * blockDim.y)};
}

static void run_block(void (*kernel)(), unsigned count) {
    static char stacks[1024][1 << 16];
    for (unsigned thread = 0; thread < count; thread++) {
        getcontext(&threads[thread]);
        threads[thread].uc_stack = {stacks[thread], 0, sizeof *stacks}, threads[thread].uc_link = &scheduler;
        makecontext(&threads[thread], kernel, 0), stops[thread] = AT_BLOCK_BARRIER;
    }
    // Resumes the threads of one warp that wait at this kind of barrier, and tells whether there were any.
    auto resume = [count](unsigned first, Stop barrier) {
        bool any = false;
        for (unsigned thread = first; thread < min(first + warpSize, count); thread++)
            if (stops[thread] == barrier)
                any = true, enter(thread), stops[thread] = FINISHED, swapcontext(&scheduler, &threads[thread]);
        return any;
    };
    for (bool is_running = true; std::exchange(is_running, false);)
        for (unsigned first = 0; first < count; first += warpSize) {
            is_running |= resume(first, AT_BLOCK_BARRIER);
            while (resume(first, AT_WARP_BARRIER)) {}
        }
}

static void run_grid(void (*kernel)(), const unsigned sizes[7], bool has_barriers) {
    gridDim = {sizes[0], sizes[1], sizes[2]}, blockDim = {sizes[3], sizes[4], sizes[5]};
    unsigned count = blockDim.x * blockDim.y * blockDim.z;
    shared_memory = static_cast<char *>(aligned_alloc(128, sizes[6] / 128 * 128 + 128));
    for (unsigned block = 0; block < gridDim.x * gridDim.y * gridDim.z; block++) {
        blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / (gridDim.x * gridDim.y)};
        memset(shared_memory, 0xff, sizes[6]);
        if (has_barriers) run_block(kernel, count);
        else for (unsigned thread = 0; thread < count; thread++) enter(thread), kernel();
    }
    free(shared_memory);
}

static void **arguments;
template <class... Parameter, size_t... Index> void call(void (*kernel)(Parameter...), std::index_sequence<Index...>) {
    kernel(*static_cast<Parameter *>(arguments[Index])...);
}
template <class... Parameter> void call(void (*kernel)(Parameter...)) { call(kernel, std::index_sequence_for<Parameter...>()); }

#define LAUNCHES(kernel, has_barriers)                                                                \
    extern "C" __attribute__((visibility("default"))) void launch(const unsigned sizes[7], void **given) { \
        arguments = given, run_grid([] { call(kernel); }, sizes, has_barriers);                       \
    }
