// What the stages of residual_block_wgmma.cu share: its geometry, its rings and its convolution.
//
// A thread block walks down a strip of 120 columns. A convolution keeps its weights in registers
// throughout, which makes them the GEMM's left operand, and a row of cells its right. M is always 64, so
// with 32 channels it holds two rows at once, and the weights are a banded matrix over a window of
// four rows. A *band* is the rows that one GEMM makes; a *line* is one slice of one row of it.
#pragma once
#include <layer.cuh>
#include <ring.cuh>
#include <strips.cuh>

constexpr int WARPGROUP = 128;
constexpr int SLICES = CHANNELS / 8, BAND_ROWS = 64 / CHANNELS, WINDOW_ROWS = BAND_ROWS + 2;
constexpr int EXTRA_BANDS = 2 / BAND_ROWS;  // how many more bands a convolution reads than it makes
// A last layer reads its neighbours, so the block must make a margin around what that layer makes.
constexpr int MARGIN_COLUMNS = WRITES_PIXELS ? 2 : 0, MARGIN_BANDS = WRITES_PIXELS ? 1 : 0;
constexpr int STRIP = 120, STRIP_STEP = STRIP - 2 * MARGIN_COLUMNS;
// A line is made in two passes, since sums for all of it would leave other stages no registers.
// Columns beyond those needed are made of whatever follows in memory, and are never used.
constexpr int PASS = 64, HIDDEN_WIDTH = 2 * PASS;
// Either width sets lines half a row of banks apart.
constexpr int INPUT_WIDTH = READS_PIXELS ? 2 * PASS + 4 : STRIP + 4, INPUT_SLOTS = 6;

template <int BAND_SLICES, int WIDTH, int SLOTS> struct Ring {
  typedef RingPosition<SLOTS> Position;
  __align__(128) uint4 bands[SLOTS][BAND_SLICES][BAND_ROWS][WIDTH];
  u64 filled[SLOTS], drained[SLOTS];

  DEVICE void init(u32 writers) {
    for (int slot = 0; slot < SLOTS; ++slot) {
      barrier_init(&filled[slot], writers);
      barrier_init(&drained[slot], WARPGROUP);
    }
  }
  DEVICE void wait_for_room(Position at) { barrier_wait(&drained[at.slot], at.parity ^ 1); }
  DEVICE void wait_for_band(Position at) { barrier_wait(&filled[at.slot], at.parity); }
  DEVICE void wait_for_window(Position first) {
#pragma unroll
    for (int band = 0; band <= EXTRA_BANDS; ++band) wait_for_band(first.ahead(band));
  }
  DEVICE void publish(Position at) { arrive_with_writes(&filled[at.slot]); }
  DEVICE void release(Position at) { barrier_arrive(&drained[at.slot]); }
  // No window begins on a run's last bands.
  DEVICE void release_rest(Position& at) {
    for (int band = 0; band < EXTRA_BANDS; ++band, at.advance()) release(at);
  }
};

typedef Ring<SLICES, INPUT_WIDTH, INPUT_SLOTS> InputRing;
typedef Ring<SLICES, HIDDEN_WIDTH, EXTRA_BANDS + 2> HiddenRing;

// With its margins.
struct Run : StripRun<STRIP_STEP> {
  int bands;

  using StripRun::StripRun;

  DEVICE bool advance() {
    const bool has_rows = StripRun::advance();
    top -= MARGIN_BANDS * BAND_ROWS, left -= MARGIN_COLUMNS;
    bands = pairs * EXTRA_BANDS + 2 * MARGIN_BANDS;
    return has_rows;
  }
};

// A warp's 16 rows of M are two lines of a band. It moves them 16 cells at a time, for which each
// lane names one cell.
struct WarpShare {
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32 % 4;
  int row = 2 * warp / SLICES, slice = 2 * warp % SLICES + lane / 8 % 2;
  int column = lane / 16 * 8 + lane % 8;

  // The next convolution must see zeros beyond the picture, not this one's spill.
  template <int WIDTH> DEVICE void zero_beyond(uint4 (&line)[WIDTH], const Layer& block, int top, int left) const {
    __syncwarp();
    if (u32(top + row) >= (u32)block.height) {
      for (int x = column; x < WIDTH; x += 16) line[x] = uint4{};
    } else {
      const u32 border = (column ? block.width : -1) - left;
      if (column < 2 && border < WIDTH) line[border] = uint4{};
    }
  }
};

template <int COUNT> DEVICE void wgmma_finish(float (&sums)[COUNT]) {
  wgmma_commit();
  wgmma_wait<0>();
  pin_registers(sums);
}

// The weights of the last SHARED_STEPS steps along K stay in shared memory, for want of registers.
template <int INPUT_SLICES, int SHARED_STEPS> struct BandConvolution {
  static constexpr int K_STEPS = WINDOW_ROWS * 3 * INPUT_SLICES / 2;
  static constexpr int WEIGHTS = K_STEPS * 128, HELD_STEPS = K_STEPS - SHARED_STEPS;

  struct LastSteps {
    __align__(128) u32 matrices[SHARED_STEPS][4][2][2][32];  // [step][warp][8 rows of M][8 of K]

    DEVICE void load(const uint4* weights) {
      for (u32 at = threadIdx.x; at < SHARED_STEPS * 128; at += blockDim.x) {
        const uint4 fragment = __ldg(weights + HELD_STEPS * 128 + at);
        const u32 words[] = {fragment.x, fragment.y, fragment.z, fragment.w};
#pragma unroll
        for (int i = 0; i < 4; ++i) matrices[at / 128][at / 32 % 4][i % 2][i / 2][at % 32] = words[i];
      }
    }
  };

  uint4 fragments[HELD_STEPS];
  const LastSteps& last_steps;

  DEVICE BandConvolution(const uint4* weights, const LastSteps& last_steps) : last_steps(last_steps) {
#pragma unroll
    for (int k = 0; k < HELD_STEPS; ++k) fragments[k] = __ldg(weights + k * 128 + threadIdx.x % 128);
  }

  template <int COUNT, int WIDTH, int SLOTS>
  DEVICE void multiply(float (&sums)[COUNT], const Ring<INPUT_SLICES, WIDTH, SLOTS>& ring,
                       RingPosition<SLOTS> first, int column) const {
    constexpr int SLICE = BAND_ROWS * WIDTH;
    wgmma_begin();
#pragma unroll
    for (int k = 0; k < K_STEPS; ++k) {
      const int slice = 2 * k % INPUT_SLICES, dx = 2 * k / INPUT_SLICES % 3, row = 2 * k / INPUT_SLICES / 3;
      const u64 band = describe_operand(ring.bands[first.ahead(row / BAND_ROWS).slot][0][0], SLICE, 8);
      const u64 cells = band + (slice * SLICE + row % BAND_ROWS * WIDTH + column + dx);
      if (k < HELD_STEPS)
        wgmma(sums, fragments[k], cells, k > 0);
      else
        wgmma(sums, describe_operand((const uint4*)last_steps.matrices[k - HELD_STEPS], 8, 16), cells, true);
    }
    wgmma_finish(sums);
  }
};

// The same for 64 channels with 2:4 sparse weights, which take half the steps and all fit in registers.
struct SparseBandConvolution {
  static constexpr int K_STEPS = 9 * 2, STEP_SLICES = 4;
  struct Weights {
    uint4 fragments[K_STEPS][WARPGROUP];
    u32 metadata[K_STEPS][WARPGROUP];
  };
  static constexpr int WEIGHTS = sizeof(Weights) / sizeof(uint4);

  uint4 fragments[K_STEPS];
  u32 metadata[K_STEPS];

  DEVICE SparseBandConvolution(const uint4* start) {
    const Weights& weights = *(const Weights*)start;
#pragma unroll
    for (int k = 0; k < K_STEPS; ++k) {
      fragments[k] = __ldg(&weights.fragments[k][threadIdx.x % WARPGROUP]);
      metadata[k] = __ldg(&weights.metadata[k][threadIdx.x % WARPGROUP]);
    }
  }

  DEVICE void multiply(float (&sums)[PASS / 2], const InputRing& ring, InputRing::Position first, int column) const {
    wgmma_begin();
#pragma unroll
    for (int k = 0; k < K_STEPS; ++k) {
      const u64 band = describe_operand(ring.bands[first.ahead(k / 6).slot][0][0], INPUT_WIDTH, 8);
      wgmma_sparse(sums, fragments[k], band + (k % 2 * STEP_SLICES * INPUT_WIDTH + column + k / 2 % 3), metadata[k], k > 0);
    }
    wgmma_finish(sums);
  }
};

// Makes the band at `to`, whose first cell is (top, left), from the window at `from`.
template <bool RELU, class Convolution, class Source, class Target>
DEVICE void make_band(const Convolution& convolution, Source& source, typename Source::Position from, Target& target,
                      typename Target::Position to, const Layer& block, int top, int left) {
  const WarpShare share;
  auto& line = target.bands[to.slot][share.slice][share.row];
  source.wait_for_window(from);
#pragma unroll
  for (int first = 0; first < 2 * PASS; first += PASS) {
    float sums[PASS / 2];
    convolution.multiply(sums, source, from, first);
    if (!first) target.wait_for_room(to);
#pragma unroll
    for (int column = 0; column < PASS; column += 16) {
      u32 pairs[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float low = sums[column / 2 + 2 * i], high = sums[column / 2 + 2 * i + 1];
        pairs[i] = RELU ? pack_halves_relu(low, high) : pack_halves(low, high);
      }
      store_matrices_transposed(line + first + column + share.column, pairs);
    }
  }
  share.zero_beyond(line, block, top, left);
  target.publish(to);
}

// The steps down and up put 64 coarse cells on M. A coarse cell's part of a band is 16 *pieces*: two
// cells of each line. A thread has every fourth piece of two coarse cells, the upper and the lower.
struct CoarseShare {
  int quarter = threadIdx.x % 4, upper = threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4;

  DEVICE int cell(int lower) const { return upper + 8 * lower; }

  // In a band whose first coarse cell begins at `origin`.
  DEVICE uint4* piece(uint4* origin, int group, int lower) const {
    return origin + ((2 * group + quarter / 2) * INPUT_WIDTH + 2 * cell(lower) + quarter % 2);
  }

  // The first piece's slice in a tensor that is stored space-to-depth, for the band that begins on row `y`.
  DEVICE int stacked_slice(int y) const {
    return BAND_ROWS == 2 ? quarter : quarter / 2 * 4 + (y & 1) * 2 + quarter % 2;
  }
};

DEVICE u32 add_to_halves(u32 pair, float low, float high) {
  const float2 halves = unpack_halves(pair);
  return pack_halves(halves.x + low, halves.y + high);
}

// Weights that stay in shared memory, as the GEMM's right operand.
template <int SETS, int K_SLICES, int COLUMNS> struct SharedWeights {
  __align__(128) uint4 sets[SETS][K_SLICES][COLUMNS];

  DEVICE void load(const Layer& layer) {
    for (int i = threadIdx.x; i < SETS * K_SLICES * COLUMNS; i += blockDim.x)
      copy_async((uint4*)sets + i, layer.weights + i, true);
  }

  DEVICE u64 operand(int set, int k_step, int column = 0) const {
    return describe_operand(sets[set][0], COLUMNS, 8) + (2 * k_step * COLUMNS + column);
  }
};

// Two slices of one cell are, to a thread, a row of A for two steps along K.
template <int COUNT, class Weights>
DEVICE void multiply_pieces(float (&sums)[COUNT], const uint4 (&pieces)[2], const Weights& weights, int set,
                            int group, int column, bool accumulate) {
  const uint4 &upper = pieces[0], &lower = pieces[1];
  wgmma(sums, make_uint4(upper.x, lower.x, upper.y, lower.y), weights.operand(set, 2 * group, column), accumulate);
  wgmma(sums, make_uint4(upper.z, lower.z, upper.w, lower.w), weights.operand(set, 2 * group + 1, column), true);
}
