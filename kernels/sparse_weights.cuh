// A 3x3 layer's 2:4 sparse E4M3 weights, and their product with E4M3 cells on Hopper's wgmma.
//
// Only the left operand may be sparse, so the GEMM has output channels on M and cells on N. A sparse
// product reads its cells as fast as shared memory can give them, and every other access there
// delays it. So the weights are in registers as far as they fit.
//
// Defined for every kernel that includes this:
//   INPUT_SLICES    8 or 16
//   REGISTER_STEPS  how many steps along K have their weights in registers
#pragma once
#define READS_FP8 1
#include <layer.cuh>
#include <ring.cuh>

// 128 output channels are two *parts* of 64 rows. A step multiplies one tap of 64 inputs.
constexpr int PARTS = 2, ROWS = 64, TAPS = 9, STEP_SLICES = 4;
constexpr int STEPS = INPUT_SLICES / STEP_SLICES * TAPS, SHARED_STEPS = STEPS - REGISTER_STEPS;

struct StepWeights { uint4 kept[PARTS][2][ROWS]; };
struct Weights {
  StepWeights steps[STEPS];
  u32 metadata[STEPS][PARTS][128];
};

// A warpgroup's registers for one part.
struct HeldWeights {
  uint4 kept[REGISTER_STEPS];
  u32 metadata[STEPS];
  int part;

  DEVICE HeldWeights(const Weights& weights, int part) : part(part) {
    const int lane = threadIdx.x % 32, row = threadIdx.x / 32 % 4 * 16 + lane / 4;
#pragma unroll
    for (int step = 0; step < REGISTER_STEPS; ++step) {
      const auto word = [&](int half, int row) { return ((const u32*)&weights.steps[step].kept[part][half][row])[lane % 4]; };
      kept[step] = make_uint4(word(0, row), word(0, row + 8), word(1, row), word(1, row + 8));
    }
#pragma unroll
    for (int step = 0; step < STEPS; ++step) metadata[step] = weights.metadata[step][part][threadIdx.x % 128];
  }

  // `last_steps` is in shared memory. `cells` describes the operand for a first slice and a tap.
  template <int COUNT, class Cells>
  DEVICE void start_multiplying(float (&sums)[COUNT], const StepWeights* last_steps, Cells cells) const {
    const u64 first_shared = describe_operand(last_steps->kept[part][0], ROWS, 8);
    wgmma_begin();
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      const u64 a = first_shared + (step - REGISTER_STEPS) * (sizeof(StepWeights) / sizeof(uint4));
      const u64 b = cells(step / TAPS * STEP_SLICES, step % TAPS / 3, step % 3);
      if (step < REGISTER_STEPS)
        wgmma_sparse_fp8(sums, kept[step], b, metadata[step], step > 0);
      else
        wgmma_sparse_fp8(sums, a, b, metadata[step], true);
    }
    wgmma_commit();
  }
};
