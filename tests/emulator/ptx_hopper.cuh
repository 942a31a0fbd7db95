// kernels/ptx_hopper.cuh for the CPU. Copies and products finish at once.
#pragma once
#include <ptx.cuh>

// As EmulatedDevice.tensor_map writes it.
struct __align__(64) TensorMap { const u64* base; long long shape[3], box[3], unused[9]; };

struct Barrier { int bytes; u8 arrivals, pending, phase; };

inline void barrier_count(u64* address, int arrivals, int bytes) {
  Barrier& barrier = *(Barrier*)address;
  barrier.pending -= arrivals, barrier.bytes += bytes, ++emulator::progress;
  if (!barrier.pending && !barrier.bytes) barrier.pending = barrier.arrivals, barrier.phase ^= 1;
}

inline void barrier_init(u64* barrier, u32 arrivals) { *(Barrier*)barrier = {0, (u8)arrivals, (u8)arrivals, 0}; }
inline void barrier_arrive(u64* barrier) { barrier_count(barrier, 1, 0); }
inline void barrier_arrive_expecting(u64* barrier, u32 bytes) { barrier_count(barrier, 1, bytes); }

inline void barrier_wait(u64* barrier, u32 parity) {
  while (((volatile Barrier*)barrier)->phase == parity) emulator::yield();
}

inline void load_bytes(void* shared, const void* global, u32 bytes, u64* barrier) {
  emulator::require(((u64)shared | (u64)global | bytes) % 16 == 0, "a misaligned bulk copy");
  std::memcpy(shared, global, bytes);
  barrier_count(barrier, 0, -bytes);
}

inline void store_bytes(void* global, const void* shared, u32 bytes) {
  emulator::require(((u64)shared | (u64)global | bytes) % 16 == 0, "a misaligned bulk copy");
  std::memcpy(global, shared, bytes);
}

inline void load_box(void* shared, const TensorMap* map, int x, int y, int z, u64* barrier) {
  emulator::require((u64)shared % 128 == 0 && x % 2 == 0, "a misaligned box");
  const auto [depth, height, width] = map->shape;
  u64* target = (u64*)shared;
  for (int k = z; k < z + map->box[0]; ++k)
    for (int j = y; j < y + map->box[1]; ++j)
      for (int i = x; i < x + map->box[2]; ++i) {
        const bool inside = k >= 0 && k < depth && j >= 0 && j < height && i >= 0 && i < width;
        *target++ = inside ? map->base[(k * height + j) * width + i] : 0;
      }
  barrier_count(barrier, 0, (u8*)shared - (u8*)target);
}

inline u64 describe_operand(const uint4* first, u32 step_along_k, u32 step_per_8_rows) {
  return shared_address(first) >> 4 | step_along_k << 16 | (u64)step_per_8_rows << 32;
}

// A row is 16 halves, or 32 or 64 of E4M3.
template <int K> void read_operand_row(float (&values)[K], u64 descriptor, int row) {
  const u32 first = (descriptor & 0x3FFF) + row / 8 * (descriptor >> 32 & 0x3FFF) + row % 8;
  for (int k = 0; k < K; ++k) {
    const MatrixRow& part = ((MatrixRow*)emulator::shared)[first + k / (K == 16 ? 8 : 16) * (descriptor >> 16 & 0x3FFF)];
    values[k] = K == 16 ? half_value(part.halves[k % 8]) : fp8_value(((const u8*)&part)[k % 16]);
  }
}

template <int COUNT, int K> void multiply_rows(float (&sums)[COUNT], const float (&rows)[2][K], u64 b, bool accumulate) {
  for (int n = 0; n < COUNT / 2; ++n) {
    float column[K];
    read_operand_row(column, b, n / 2 * 8 + emulator::lane() % 4 * 2 + n % 2);
    for (int half = 0; half < 2; ++half) {
      float product = 0, &sum = sums[n / 2 * 4 + 2 * half + n % 2];
      for (int k = 0; k < K; ++k) product += rows[half][k] * column[k];
      sum = accumulate ? sum + product : product;
    }
  }
}

template <int K = 16, int COUNT> __attribute__((noinline)) void wgmma(float (&sums)[COUNT], u64 a, u64 b, bool accumulate) {
  float rows[2][K];
  for (int half = 0; half < 2; ++half)
    read_operand_row(rows[half], a, threadIdx.x / 32 % 4 * 16 + 8 * half + emulator::lane() / 4);
  multiply_rows(sums, rows, b, accumulate);
}

inline void wgmma_fp8(float (&sums)[64], u64 a, u64 b, bool accumulate) { wgmma<32>(sums, a, b, accumulate); }

template <int COUNT> __attribute__((noinline)) void wgmma(float (&sums)[COUNT], uint4 a, u64 b, bool accumulate) {
  const MatrixRow* lanes = emulator::exchange(__builtin_bit_cast(MatrixRow, a)) + emulator::lane() / 4 * 4;
  float rows[2][16];
  for (int half = 0; half < 2; ++half)
    for (int k = 0; k < 16; ++k) rows[half][k] = half_value(lanes[k % 8 / 2].halves[k / 8 * 4 + 2 * half + k % 2]);
  multiply_rows(sums, rows, b, accumulate);
}

template <int COUNT>
__attribute__((noinline)) void multiply_sparse_rows(float (&sums)[COUNT], const float (&kept)[2][32], u64 b, u32 metadata, bool accumulate) {
  const u32* lanes = emulator::exchange(metadata) + emulator::lane() / 4 * 4;
  float rows[2][64] = {};
  for (int half = 0; half < 2; ++half)
    for (int k = 0; k < 32; ++k) rows[half][k / 2 * 4 + (lanes[k / 16 * 2 + half] >> k % 16 * 2 & 3)] = kept[half][k];
  multiply_rows(sums, rows, b, accumulate);
}

template <int COUNT> void wgmma_sparse_fp8(float (&sums)[COUNT], u64 a, u64 b, u32 metadata, bool accumulate) {
  float kept[2][32];
  for (int half = 0; half < 2; ++half)
    read_operand_row(kept[half], a, threadIdx.x / 32 % 4 * 16 + 8 * half + emulator::lane() / 4);
  multiply_sparse_rows(sums, kept, b, metadata, accumulate);
}

template <int COUNT>
__attribute__((noinline)) void wgmma_sparse_fp8(float (&sums)[COUNT], uint4 a, u64 b, u32 metadata, bool accumulate) {
  const u8* lanes = (const u8*)(emulator::exchange(a) + emulator::lane() / 4 * 4);
  float kept[2][32];
  for (int half = 0; half < 2; ++half)
    for (int k = 0; k < 32; ++k) kept[half][k] = fp8_value(lanes[k % 16 / 4 * 16 + k / 16 * 8 + 4 * half + k % 4]);
  multiply_sparse_rows(sums, kept, b, metadata, accumulate);
}

__attribute__((noinline)) inline void wgmma_sparse(float (&sums)[32], uint4 a, u64 b, u32 metadata, bool accumulate) {
  struct Operands { MatrixRow kept; u32 metadata; };
  const Operands* lanes = emulator::exchange(Operands{__builtin_bit_cast(MatrixRow, a), metadata}) + emulator::lane() / 4 * 4;
  float rows[2][2][16] = {};  // the first and last 16 of K
  for (int half = 0; half < 2; ++half)
    for (int k = 0; k < 16; ++k)
      rows[k / 8][half][k % 8 / 2 * 4 + (lanes[k / 8].metadata >> (16 * half + k % 8 * 2) & 3)] =
          half_value(lanes[k % 8 / 2].kept.halves[k / 8 * 4 + 2 * half + k % 2]);
  multiply_rows(sums, rows[0], b, accumulate);
  multiply_rows(sums, rows[1], b + 2 * (b >> 16 & 0x3FFF), true);
}

inline u32 add_halves(u32 a, u32 b) {
  return pack_halves(half_value(a) + half_value(b), half_value(a >> 16) + half_value(b >> 16));
}

inline u32 larger_halves(u32 a, u32 b) {
  return pack_halves(std::fmax(half_value(a), half_value(b)), std::fmax(half_value(a >> 16), half_value(b >> 16)));
}

inline u32 transpose_matrix(u32 pair) {
  const unsigned short* matrix = (const unsigned short*)emulator::exchange(pair);
  const int first = emulator::lane() % 4 * 16 + emulator::lane() / 4;
  return matrix[first] | (u32)matrix[first + 8] << 16;
}

inline u32 pack_halves_relu(float low, float high) { return pack_halves(low < 0 ? 0 : low, high < 0 ? 0 : high); }

inline void store_matrices_transposed(void* row, const u32 (&fragment)[4]) {
  const MatrixRow* lanes = emulator::exchange(__builtin_bit_cast(MatrixRow, fragment));
  const int matrix = emulator::lane() / 8, r = emulator::lane() % 8;
  for (int i = 0; i < 8; ++i) ((MatrixRow*)row)->halves[i] = lanes[4 * i + r / 2].halves[2 * matrix + r % 2];
}

template <int> void wgmma_wait() { __syncwarp(); }
template <int> void release_registers() {}
template <int> void claim_registers() {}
template <int COUNT> void pin_registers(float (&)[COUNT]) {}
inline void prefetch_box(const TensorMap*, int, int, int) {}
inline void wait_for_stores_to_read() {}
inline void fence_async_proxy() {}
inline void wgmma_begin() {}
inline void wgmma_commit() {}
inline void let_next_kernel_start() {}
inline void wait_for_kernel_before() {}
