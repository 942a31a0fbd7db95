// Named wrappers over the PTX that only sm_90a runs: barriers in memory, the copy engine, wgmma.
// tests/emulator/ptx_hopper.cuh gives each of them a meaning on the CPU: keep the two alike.
#pragma once
#include <ptx.cuh>

struct __align__(64) TensorMap { u64 opaque[16]; };

DEVICE void barrier_init(u64* barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
               :: "r"(shared_address(barrier)), "r"(arrivals) : "memory");
}

// Makes this thread's writes to shared memory visible to the copy engine and the tensor cores.
DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEVICE void barrier_arrive(u64* barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
               :: "r"(shared_address(barrier)) : "memory");
}

DEVICE void barrier_arrive_expecting(u64* barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(shared_address(barrier)), "r"(bytes) : "memory");
}

DEVICE void barrier_wait(u64* barrier, u32 parity) {
  asm volatile("{.reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
               " @!done bra AGAIN;}"
               :: "r"(shared_address(barrier)), "r"(parity) : "memory");
}

DEVICE void load_bytes(void* shared, const void* global, u32 bytes, u64* barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1], %2, [%3];"
               :: "r"(shared_address(shared)), "l"(global), "r"(bytes),
                  "r"(shared_address(barrier)) : "memory");
}

DEVICE void store_bytes(void* global, const void* shared, u32 bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;"
               :: "l"(global), "r"(shared_address(shared)), "r"(bytes) : "memory");
}

// After this, the shared memory of this thread's store_bytes may change.
DEVICE void wait_for_stores_to_read() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

// Copies the map's box from (x, y, z). What lies outside the tensor arrives as zeros.
DEVICE void load_box(void* shared, const TensorMap* map, int x, int y, int z, u64* barrier) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3, %4}], [%5];"
               :: "r"(shared_address(shared)), "l"(map), "r"(x), "r"(y), "r"(z),
                  "r"(shared_address(barrier)) : "memory");
}

// Brings such a box into L2.
DEVICE void prefetch_box(const TensorMap* map, int x, int y, int z) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global.tile [%0, {%1, %2, %3}];"
               :: "l"(map), "r"(x), "r"(y), "r"(z) : "memory");
}

// The next kernel may set itself up on multiprocessors that fall idle, and waits there for this one.
DEVICE void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }
DEVICE void wait_for_kernel_before() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

DEVICE u32 pack_halves_relu(float low, float high) {
  u32 pair;
  asm("cvt.rn.relu.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}

DEVICE u32 add_halves(u32 a, u32 b) {
  asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

DEVICE u32 larger_halves(u32 a, u32 b) {
  asm("max.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// An 8x8 matrix of halves, held by a warp as load_matrices leaves it.
DEVICE u32 transpose_matrix(u32 pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

// Undoes load_matrices_transposed.
DEVICE void store_matrices_transposed(void* row, const u32 (&fragment)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
               :: "r"(shared_address(row)), "r"(fragment[0]), "r"(fragment[1]), "r"(fragment[2]),
                  "r"(fragment[3]) : "memory");
}

template <int COUNT> DEVICE void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(COUNT));
}

template <int COUNT> DEVICE void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(COUNT));
}

// Describes an operand made of 8x8 blocks of 128 bytes. All in units of 16 bytes, so adding n to
// the descriptor moves the operand by n of them.
DEVICE u64 describe_operand(const uint4* first, u32 step_along_k, u32 step_per_8_rows) {
  return (shared_address(first) & 0x3FFFF) >> 4 | step_along_k << 16 | (u64)step_per_8_rows << 32;
}

DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the sums above the wait that completes them.
template <int COUNT> DEVICE void pin_registers(float (&sums)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(sums[i]) :: "memory");
}

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_8(i) SUMS_4(i), SUMS_4(i + 4)
#define SUMS_16(i) SUMS_8(i), SUMS_8(i + 8)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_24(i) SUMS_16(i), SUMS_8(i + 16)
#define SUMS_28(i) SUMS_24(i), SUMS_4(i + 24)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define NAMES_16 NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_24 NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define NAMES_28 NAMES_24 ", %24, %25, %26, %27"
#define NAMES_32 NAMES_28 ", %28, %29, %30, %31"
#define NAMES_64 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39" \
                          ", %40, %41, %42, %43, %44, %45, %46, %47" \
                          ", %48, %49, %50, %51, %52, %53, %54, %55" \
                          ", %56, %57, %58, %59, %60, %61, %62, %63"

// sums (64xN, fp32) = a (64x16) * b (16xN), plus the old sums if `accumulate`.
#define DEFINE_WGMMA(N, COUNT, A, B, ACCUMULATE)                                    \
  DEVICE void wgmma(float (&sums)[COUNT], u64 a, u64 b, bool accumulate) {          \
    asm volatile("{.reg .pred keep; setp.ne.b32 keep, " ACCUMULATE ", 0;"           \
                 " wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16"          \
                 " {" NAMES_##COUNT "}, " A ", " B ", keep, 1, 1, 0, 0;}"           \
                 : SUMS_##COUNT(0) : "l"(a), "l"(b), "r"((u32)accumulate));         \
  }

DEFINE_WGMMA(16, 8, "%8", "%9", "%10")
DEFINE_WGMMA(32, 16, "%16", "%17", "%18")
DEFINE_WGMMA(48, 24, "%24", "%25", "%26")
DEFINE_WGMMA(56, 28, "%28", "%29", "%30")
DEFINE_WGMMA(64, 32, "%32", "%33", "%34")
DEFINE_WGMMA(128, 64, "%64", "%65", "%66")

// The same bytes as E4M3: sums (64x128, fp32) = a (64x32) * b (32x128).
DEVICE void wgmma_fp8(float (&sums)[64], u64 a, u64 b, bool accumulate) {
  asm volatile("{.reg .pred keep; setp.ne.b32 keep, %66, 0;"
               " wgmma.mma_async.sync.aligned.m64n128k32.f32.e4m3.e4m3 {" NAMES_64 "}, %64, %65, keep, 1, 1;}"
               : SUMS_64(0) : "l"(a), "l"(b), "r"((u32)accumulate));
}

// sums (64xN, fp32) = a (64x64) * b (64xN) in E4M3, where `a` holds only two of every four in a row.
// Lane 4r + 2h + b has their places, two bits each, for half h of its warp's row r + 8b. In
// registers, `a` is laid out as for mma_fp8_16x8x32 in each of the four warps.
#define DEFINE_SPARSE_WGMMA(N, COUNT, TYPE, OPERANDS, ACCUMULATE, ...)                              \
  DEVICE void wgmma_sparse_fp8(float (&sums)[COUNT], TYPE a, u64 b, u32 metadata, bool accumulate) { \
    asm volatile("{.reg .pred keep; setp.ne.b32 keep, " ACCUMULATE ", 0;"                           \
                 " wgmma.mma_async.sp.sync.aligned.m64n" #N "k64.f32.e4m3.e4m3"                     \
                 " {" NAMES_##COUNT "}, " OPERANDS ", 0, keep, 1, 1;}"                              \
                 : SUMS_##COUNT(0) : __VA_ARGS__, "l"(b), "r"(metadata), "r"((u32)accumulate));     \
  }

DEFINE_SPARSE_WGMMA(64, 32, u64, "%32, %33, %34", "%35", "l"(a))
DEFINE_SPARSE_WGMMA(128, 64, u64, "%64, %65, %66", "%67", "l"(a))
DEFINE_SPARSE_WGMMA(64, 32, uint4, "{%32, %33, %34, %35}, %36, %37", "%38", "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w))
DEFINE_SPARSE_WGMMA(128, 64, uint4, "{%64, %65, %66, %67}, %68, %69", "%70", "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w))

// In halves, with `a` in registers, laid out as for mma_16x8x16 in each of the four warps.
#define DEFINE_WGMMA_FROM_REGISTERS(N, COUNT, A, B, ACCUMULATE)                     \
  DEVICE void wgmma(float (&sums)[COUNT], uint4 a, u64 b, bool accumulate) {        \
    asm volatile("{.reg .pred keep; setp.ne.b32 keep, " ACCUMULATE ", 0;"           \
                 " wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16"          \
                 " {" NAMES_##COUNT "}, {" A "}, " B ", keep, 1, 1, 0;}"            \
                 : SUMS_##COUNT(0)                                                  \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "r"((u32)accumulate)); \
  }

// sums (64x64, fp32) = a (64x32) * b (32x64) in halves, where `a` holds only two of every four in a row.
// Lane 4r + h has their places, two bits each, for half h of its warp's row r and then of row r + 8.
DEVICE void wgmma_sparse(float (&sums)[32], uint4 a, u64 b, u32 metadata, bool accumulate) {
  asm volatile("{.reg .pred keep; setp.ne.b32 keep, %38, 0;"
               " wgmma.mma_async.sp.sync.aligned.m64n64k32.f32.f16.f16"
               " {" NAMES_32 "}, {%32, %33, %34, %35}, %36, %37, 0, keep, 1, 1, 0;}"
               : SUMS_32(0)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "r"(metadata), "r"((u32)accumulate));
}

DEFINE_WGMMA_FROM_REGISTERS(56, 28, "%28, %29, %30, %31", "%32", "%33")
DEFINE_WGMMA_FROM_REGISTERS(64, 32, "%32, %33, %34, %35", "%36", "%37")
DEFINE_WGMMA_FROM_REGISTERS(128, 64, "%64, %65, %66, %67", "%68", "%69")
