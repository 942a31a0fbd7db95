// Runs a CUDA kernel on the CPU: one block at a time, each thread a fiber that yields when it waits.
#pragma once

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static

struct uint2 { unsigned x, y; };
struct uint4 { unsigned x, y, z, w; };
struct float2 { float x, y; };
struct float4 { float x, y, z, w; };
struct dim3 { unsigned x, y, z; };
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
inline float2 make_float2(float x, float y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

static dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr int MOST_THREADS = 1024, STACK_BYTES = 1 << 17;

struct Meeting { unsigned waiting, present, round; };
struct PendingCopy { void* target; uint4 value; };

struct Fiber {
  jmp_buf resume;
  bool started, finished;
  unsigned exchanges;
  std::vector<PendingCopy> copies;
  std::vector<std::vector<PendingCopy>> copy_groups;
};

static Fiber fibers[MOST_THREADS];
static Meeting block_meeting, warp_meetings[MOST_THREADS / 32];
static jmp_buf scheduler;
static std::function<void()> body;
static unsigned long progress;
static __align__(1024) unsigned char shared[256 << 10];

inline Fiber& fiber() { return fibers[threadIdx.x]; }
inline int lane() { return threadIdx.x % 32; }

inline void require(bool condition, const char* message) {
  if (!condition) std::fprintf(stderr, "emulator: %s\n", message), std::abort();
}

__attribute__((noinline)) static void yield() {
  if (!_setjmp(fiber().resume)) _longjmp(scheduler, 1);
}

inline void open_if_complete(Meeting& meeting) {
  if (meeting.waiting == meeting.present) meeting.waiting = 0, ++meeting.round, ++progress;
}

inline void meet(Meeting& meeting) {
  const unsigned round = meeting.round;
  ++meeting.waiting;
  open_if_complete(meeting);
  while (meeting.round == round) yield();
}

// Every lane of the warp gives a value and may read them all, until its next exchange.
template <class T> const T* exchange(const T& value) {
  // Two sets, as a fast lane writes the next exchange while a slow one still reads this.
  static T values[2][MOST_THREADS];
  T* set = values[fiber().exchanges++ % 2];
  set[threadIdx.x] = value;
  meet(warp_meetings[threadIdx.x / 32]);
  return set + threadIdx.x / 32 * 32;
}

static void enter_fiber() {
  body();
  fiber().finished = true, ++progress;
  for (Meeting* meeting : {&block_meeting, &warp_meetings[threadIdx.x / 32]})
    --meeting->present, open_if_complete(*meeting);
  _longjmp(scheduler, 1);
}

__attribute__((noinline)) static void resume_fiber() {
  static const std::unique_ptr<char[]> stacks(new char[(size_t)MOST_THREADS * STACK_BYTES]);
  if (_setjmp(scheduler)) return;
  if (std::exchange(fiber().started, true)) _longjmp(fiber().resume, 1);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = &stacks[(size_t)threadIdx.x * STACK_BYTES];
  start.uc_stack.ss_size = STACK_BYTES;
  makecontext(&start, enter_fiber, 0);
  setcontext(&start);
}

inline bool run_block() {
  std::memset(shared, 0xFF, SHARED_BYTES + 1024);  // NaN, as halves and as floats
  block_meeting = {0, blockDim.x, 0};
  for (unsigned t = 0; t < blockDim.x; ++t) {
    fibers[t] = {};
    warp_meetings[t / 32] = {0, std::min(32u, blockDim.x - t / 32 * 32), 0};
  }
  // Each warp runs as far ahead as it can, which exposes a missing barrier.
  while (block_meeting.present) {
    const unsigned long before_block = progress;
    for (unsigned first = 0; first < blockDim.x; first += 32)
      for (unsigned long before = progress - 1; before != progress;) {
        before = progress;
        for (threadIdx.x = first; threadIdx.x < std::min(first + 32, blockDim.x); ++threadIdx.x)
          if (!fiber().finished) resume_fiber();
      }
    if (progress == before_block) return false;
  }
  for (int i = SHARED_BYTES; i < SHARED_BYTES + 1024; ++i)
    require(shared[i] == 0xFF, "a write beyond the block's shared memory");
  return true;
}

template <class... Arguments, size_t... I>
void call(void (*kernel)(Arguments...), void** values, std::index_sequence<I...>) {
  auto read = [](auto copy, const void* value) { return std::memcpy(&copy, value, sizeof copy), copy; };
  kernel(read(Arguments{}, values[I])...);
}

// Returns 0, or 1 for arguments of the wrong size, or 2 for a deadlock.
template <class... Arguments>
int launch(void (*kernel)(Arguments...), const unsigned* grid, unsigned threads, void** values,
           const unsigned* sizes, unsigned count) {
  if (std::vector<unsigned>(sizes, sizes + count) != std::vector<unsigned>{sizeof(Arguments)...}) return 1;
  body = [=] { call(kernel, values, std::index_sequence_for<Arguments...>()); };
  gridDim = {grid[0], grid[1], grid[2]}, blockDim = {threads, 1, 1};
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x)
        if (!run_block()) return 2;
  return 0;
}

}  // namespace emulator

inline void __syncthreads() { emulator::meet(emulator::block_meeting); }
inline void __syncwarp() { emulator::meet(emulator::warp_meetings[threadIdx.x / 32]); }
template <class T> T __shfl_sync(unsigned, T value, int lane) { return emulator::exchange(value)[lane % 32]; }
template <class T> T __shfl_xor_sync(unsigned, T value, int mask) {
  return emulator::exchange(value)[emulator::lane() ^ mask];
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}
template <class T> T __ldg(const T* pointer) { return *pointer; }
template <class T> T atomicAdd(T* pointer, T value) { return std::exchange(*pointer, *pointer + value); }
template <class T> T atomicOr(T* pointer, T value) { return std::exchange(*pointer, *pointer | value); }
inline void __threadfence() {}
template <class T> T min(T a, T b) { return std::min(a, b); }
template <class T> T max(T a, T b) { return std::max(a, b); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline int __float2int_rn(float value) { return (int)std::nearbyint(value); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __fsqrt_rn(float value) { return std::sqrt(value); }
inline float rsqrtf(float value) { return 1 / std::sqrt(value); }
#define __logf std::log
#define __expf std::exp
