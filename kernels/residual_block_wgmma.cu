// A whole residual block, x + second(relu(first(x))), of 32 or 64 channels on Hopper.
//
// Alone, layers this narrow wait on memory. Here the activation between them never leaves the chip:
// a block walks down a strip of 120 columns, and rows flow from the copy engine through one
// warpgroup for each convolution. Each keeps its weights in registers throughout, which makes them
// the GEMM's M side, and a row of cells its N side.
//
// M is always 64, so with 32 channels it holds two rows at once, and the weights are a banded
// matrix over a window of four rows. A *band* is the rows that one GEMM makes.
//
// Defined by denoise/backends/cuda/residual_block.py:
//   CHANNELS  32 or 64
#include <layer.cuh>
#include <ring.cuh>

constexpr int PLANES = CHANNELS / 8, BAND_ROWS = 64 / CHANNELS, WINDOW_ROWS = BAND_ROWS + 2;
constexpr int EXTRA_BANDS = 2 / BAND_ROWS;  // how many more bands a convolution reads than it makes
constexpr int K_STEPS = WINDOW_ROWS * 3 * PLANES / 2;
// The first GEMM's N is 122 rounded up. Its last columns are made of whatever follows, and unused.
constexpr int STRIP = 120, HIDDEN_WIDTH = 128, INPUT_WIDTH = STRIP + 4;

template <int WIDTH, int SLOTS> struct Ring {
  typedef RingPosition<SLOTS> Position;
  __align__(128) uint4 bands[SLOTS][PLANES][BAND_ROWS][WIDTH];
  u64 filled[SLOTS], drained[SLOTS];

  DEVICE void init(u32 writers, u32 readers) {
    for (int slot = 0; slot < SLOTS; ++slot) {
      barrier_init(&filled[slot], writers);
      barrier_init(&drained[slot], readers);
    }
  }
  DEVICE void wait_for_room(Position at) { barrier_wait(&drained[at.slot], at.parity ^ 1); }
  DEVICE void wait_for_band(Position at) { barrier_wait(&filled[at.slot], at.parity); }
  DEVICE void release(Position at) {
    if (threadIdx.x % 32 == 0) barrier_arrive(&drained[at.slot]);
  }
};

typedef Ring<INPUT_WIDTH, 7> InputRing;
typedef Ring<HIDDEN_WIDTH, 5> HiddenRing;

struct Shared {
  InputRing input;
  HiddenRing hidden;
  uint4 results[4][2][HIDDEN_WIDTH];  // each warp's two planes, on their way out
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the launch must provide both rings");

// The strips' bands are laid end to end and shared out evenly, so a block's share may span strips.
struct Run {
  int next, end, strip_bands;
  int top, left, bands;

  DEVICE Run(const Layer& layer) : strip_bands((layer.height + BAND_ROWS - 1) / BAND_ROWS) {
    const u32 total = (layer.width + STRIP - 1) / STRIP * strip_bands;
    const u32 each = total / gridDim.x, spare = total % gridDim.x;
    next = blockIdx.x * each + min(blockIdx.x, spare);
    end = next + each + (blockIdx.x < spare);
  }

  DEVICE bool advance() {
    const int first = (u32)next % strip_bands;
    top = first * BAND_ROWS, left = (u32)next / strip_bands * STRIP;
    bands = min(strip_bands - first, end - next);
    next += bands;
    return bands > 0;
  }
};

// A warp's 16 rows of M are two planes of one row of the band. It moves them 16 cells at a time,
// for which each lane names one cell.
struct WarpShare {
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32 % 4;
  int row = 2 * warp / PLANES, first_plane = 2 * warp % PLANES;
  int lane_plane = lane / 8 % 2, lane_column = lane / 16 * 8 + lane % 8;
};

struct Weights {
  uint4 fragments[K_STEPS];

  DEVICE Weights(const Layer& layer, int convolution) {
#pragma unroll
    for (int k = 0; k < K_STEPS; ++k)
      fragments[k] = __ldg(layer.weights + (convolution * K_STEPS + k) * 128 + threadIdx.x % 128);
  }

  template <int COUNT, int WIDTH, int SLOTS>
  DEVICE void multiply(float (&sums)[COUNT], Ring<WIDTH, SLOTS>& ring, RingPosition<SLOTS> first) const {
    constexpr int PLANE = BAND_ROWS * WIDTH;
#pragma unroll
    for (int band = 0; band <= EXTRA_BANDS; ++band) ring.wait_for_band(first.ahead(band));
    wgmma_begin();
#pragma unroll
    for (int k = 0; k < K_STEPS; ++k) {
      const int plane = 2 * k % PLANES, dx = 2 * k / PLANES % 3, row = 2 * k / PLANES / 3;
      const u64 band = describe_operand(ring.bands[first.ahead(row / BAND_ROWS).slot][0][0], PLANE, 8);
      wgmma(sums, fragments[k], band + (plane * PLANE + row % BAND_ROWS * WIDTH + dx), k > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin_registers(sums);
  }
};

DEVICE void load_rows(InputRing& ring, const Layer& layer, const TensorMap& input) {
  InputRing::Position at;
  for (Run run(layer); run.advance();)
    for (int band = 0; band < run.bands + 2 * EXTRA_BANDS; ++band, at.advance()) {
      ring.wait_for_room(at);
      barrier_arrive_expecting(&ring.filled[at.slot], sizeof(ring.bands[0]));
      // The map counts in 8-byte elements, two to a cell.
      load_box(ring.bands[at.slot], &input, 2 * (run.left - 2), run.top - 2 + band * BAND_ROWS, 0,
               &ring.filled[at.slot]);
    }
}

DEVICE void first_convolution(Shared& shared, const Layer& layer) {
  const Weights weights(layer, 0);
  const WarpShare share;
  InputRing::Position from;
  HiddenRing::Position to;
  float sums[HIDDEN_WIDTH / 2] = {};
  for (Run run(layer); run.advance();) {
    for (int band = 0; band < run.bands + EXTRA_BANDS; ++band, from.advance(), to.advance()) {
      weights.multiply(sums, shared.input, from);
      shared.input.release(from);
      // The rows above the run are no residual, so the second warpgroup's say is given here.
      if (band < EXTRA_BANDS) shared.input.release(from);

      // The second convolution must see zeros beyond the picture, not the first one's spill.
      const bool inside = u32(run.top - 1 + band * BAND_ROWS + share.row) < (u32)layer.height;
      shared.hidden.wait_for_room(to);
      uint4* cells = shared.hidden.bands[to.slot][share.first_plane + share.lane_plane][share.row];
#pragma unroll
      for (int column = 0; column < HIDDEN_WIDTH; column += 16) {
        u32 pairs[4];
#pragma unroll
        for (int i = 0; i < 4; ++i)
          pairs[i] = inside ? pack_halves_relu(sums[column / 2 + 2 * i], sums[column / 2 + 2 * i + 1]) : 0;
        store_matrices_transposed(cells + column + share.lane_column, pairs);
      }
      __syncwarp();
      const u32 border = (share.lane_column ? layer.width : -1) - (run.left - 1);
      if (share.lane_column < 2 && border < HIDDEN_WIDTH) cells[border] = uint4{};
      fence_async_proxy();
      __syncwarp();
      if (share.lane == 0) barrier_arrive(&shared.hidden.filled[to.slot]);
    }
    // Likewise the rows below it.
    for (int band = 0; band < EXTRA_BANDS; ++band, from.advance()) {
      shared.input.release(from);
      shared.input.release(from);
    }
  }
}

DEVICE void second_convolution(Shared& shared, const Layer& layer) {
  const Weights weights(layer, 1);
  const WarpShare share;
  InputRing::Position residual;
  HiddenRing::Position from;
  float sums[STRIP / 2] = {};
  for (Run run(layer); run.advance();) {
    residual.advance(EXTRA_BANDS);
    for (int band = 0; band < run.bands; ++band, from.advance(), residual.advance()) {
      weights.multiply(sums, shared.hidden, from);
      shared.hidden.release(from);

      shared.input.wait_for_band(residual);
      const uint4* inputs = shared.input.bands[residual.slot][share.first_plane + share.lane_plane][share.row] + 2;
      uint4 (&results)[2][HIDDEN_WIDTH] = shared.results[share.warp];
#pragma unroll
      for (int column = 0; column < STRIP; column += 16) {
        // The strip ends half way through the last step, whose other half repeats the first.
        const int groups = column + 16 <= STRIP ? 2 : 1;
        u32 pairs[4];
        load_matrices_transposed(pairs, inputs + column + share.lane_column % (8 * groups));
#pragma unroll
        for (int i = 0; i < 2 * groups; ++i) {
          const float2 x = unpack_halves(pairs[i]);
          pairs[i] = pack_halves(x.x + sums[column / 2 + 2 * i], x.y + sums[column / 2 + 2 * i + 1]);
        }
        store_matrices_transposed(&results[share.lane_plane][column + share.lane_column], pairs);
      }
      __syncwarp();
      shared.input.release(residual);

      const int y = run.top + band * BAND_ROWS + share.row;
      const int columns = y < layer.height ? min(STRIP, layer.width - run.left) : 0;
      const int step = layer.resampling == FOLD ? 16 : 32;
#pragma unroll
      for (int plane = 0; plane < 2; ++plane) {
        uint4* output = layer.output + destination(layer, share.first_plane + plane, y, run.left + share.lane);
#pragma unroll
        for (int part = 0; part < 4; ++part)
          if (32 * part + share.lane < columns) output[step * part] = results[plane][32 * part + share.lane];
      }
      __syncwarp();
    }
    for (int band = 0; band < EXTRA_BANDS; ++band, from.advance()) shared.hidden.release(from);
    residual.advance(EXTRA_BANDS);
  }
}

extern "C" __global__ void __launch_bounds__(384, 1)
residual_block_wgmma(const __grid_constant__ Layer layer, const __grid_constant__ TensorMap input) {
  Shared& shared = *(Shared*)dynamic_shared();
  if (threadIdx.x == 0) {
    shared.input.init(1, 8);
    shared.hidden.init(4, 4);
    fence_async_proxy();
  }
  __syncthreads();

  // The shuffle tells the compiler that a whole warp takes the same branch.
  const int warpgroup = __shfl_sync(~0u, (int)threadIdx.x / 128, 0);
  if (warpgroup == 2) {
    release_registers<24>();
    if (threadIdx.x % 128 == 0) load_rows(shared.input, layer, input);
  } else {
    claim_registers<240>();
    if (warpgroup == 0)
      first_convolution(shared, layer);
    else
      second_convolution(shared, layer);
  }
}
