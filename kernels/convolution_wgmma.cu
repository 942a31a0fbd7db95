// Convolution as an implicit-im2col GEMM on Hopper's wgmma.
//
// A block stays on its multiprocessor and takes tile after tile. One thread keeps a ring of stages
// full through the copy engine, which also supplies the zero border; a stage is a few input slices
// of the tile with their weights. Two warpgroups multiply, each on its half of the tile. The 64
// rows of one wgmma are a patch of 8x8 cells, so tiles are nearly square and their halo is small.
//
// Defined by denoise/backends/cuda/convolution.py:
//   SIDE           1 or 3, the side of the convolution's window
//   TILE_WIDTH     cells across a tile, which is 8 high
//   TILE_COLUMNS   output channels of a tile
//   STAGE_SLICES   input slices of a stage
//   STAGES         stages in the ring
//   HELD_STAGES    a tile's stages, if all their weights stay in shared memory; otherwise 0. The grid
//                  is then a multiple of the column tiles, so that each block keeps to one of them.
//   STORING_STAGES how many of a tile's stages store the tile before; no more than it has
//   WRITES_PIXELS  whether it decodes its result into the picture
#define READS_PIXELS 0
#include <fused_encoding.cuh>
#include <ring.cuh>

constexpr int TILE_HEIGHT = 8, MULTIPLIERS = 2, PATCHES = TILE_WIDTH / 8 / MULTIPLIERS;
constexpr int HALO = SIDE / 2, TAPS = SIDE * SIDE;
constexpr int BOX_HEIGHT = TILE_HEIGHT + 2 * HALO, BOX_WIDTH = TILE_WIDTH + 2 * HALO;

typedef TileOrder<TILE_HEIGHT, TILE_WIDTH> Tiles;

struct __align__(128) Cells { uint4 box[STAGE_SLICES][BOX_HEIGHT][BOX_WIDTH]; };
struct __align__(128) Weights { uint4 taps[TAPS][STAGE_SLICES][TILE_COLUMNS]; };

struct Ring {
  Cells cells[STAGES];
  Weights weights[HELD_STAGES ? HELD_STAGES : STAGES];
  u64 filled[STAGES], drained[STAGES], head_start;

  DEVICE Weights& weights_of(int stage, int slot) { return weights[HELD_STAGES ? stage : slot]; }
};
static_assert(sizeof(Ring) <= SHARED_BYTES, "the launch must provide the whole ring");

DEVICE void fill_stages(Ring& ring, const Layer& layer, const TensorMap& input) {
  const Tiles tiles(layer);
  const int stages = layer.input_slices / STAGE_SLICES;
  RingPosition<STAGES> at;
  for (u32 index = blockIdx.x; index < tiles.count; index += gridDim.x) {
    const Tile tile = tiles[index];
    const bool needs_weights = !HELD_STAGES || index == blockIdx.x;
    for (int stage = 0; stage < stages; ++stage, at.advance()) {
      u64* filled = &ring.filled[at.slot];
      barrier_wait(&ring.drained[at.slot], at.parity ^ 1);
      barrier_arrive_expecting(filled, sizeof(Cells::box) + needs_weights * sizeof(Weights));
      // The map counts in 8-byte elements, two to a cell.
      load_box(&ring.cells[at.slot], &input, 2 * (tile.left - HALO), tile.top - HALO, stage * STAGE_SLICES, filled);
      const Weights* weights = (const Weights*)layer.weights + (tile.column_tile * stages + stage);
      if (needs_weights) load_bytes(&ring.weights_of(stage, at.slot), weights, sizeof(Weights), filled);
    }
  }
}

DEVICE void start_multiplying(float (&sums)[PATCHES][TILE_COLUMNS / 2], const Cells& cells, const Weights& weights,
                              int left, bool accumulate) {
  constexpr int SLICE = BOX_HEIGHT * BOX_WIDTH;
  const u64 first_cells = describe_operand(&cells.box[0][0][left], SLICE, BOX_WIDTH);
  const u64 first_weights = describe_operand(weights.taps[0][0], TILE_COLUMNS, 8);
  wgmma_begin();
#pragma unroll
  for (int tap = 0; tap < TAPS; ++tap)
#pragma unroll
    for (int slice = 0; slice < STAGE_SLICES; slice += 2)
#pragma unroll
      for (int patch = 0; patch < PATCHES; ++patch) {
        const u64 a = first_cells + (slice * SLICE + tap / SIDE * BOX_WIDTH + tap % SIDE + 8 * patch);
        const u64 b = first_weights + (tap * STAGE_SLICES + slice) * TILE_COLUMNS;
#if READS_FP8
        wgmma_fp8(sums[patch], a, b, accumulate || tap || slice);
#else
        wgmma(sums[patch], a, b, accumulate || tap || slice);
#endif
      }
  wgmma_commit();
}

// Every multiprocessor ends its tile at about the same time, and memory cannot take their results
// as fast as that. So a thread's results stay in registers, a *part* being one cell's, and each of
// the next tile's first stages stores some parts and fetches that tile's addends in their place.
constexpr int PARTS = 2 * PATCHES;

DEVICE void multiply_tiles(Ring& ring, const Layer& layer, const Encoding& encoding, int warpgroup) {
  const int warp = threadIdx.x / 32 % 4, lane = threadIdx.x % 32, left = warpgroup * PATCHES * 8;
  const auto epilogue = [&](Tile tile) {
    return make_epilogue<TILE_COLUMNS>(layer, encoding, tile.column_tile * TILE_COLUMNS, lane % 4);
  };
  const auto row = [&](Tile tile, int part) { return tile.top + 2 * warp + part % 2; };
  const auto column = [&](Tile tile, int part) { return tile.left + left + lane / 4 + part / 2 * 8; };

  const Tiles tiles(layer);
  const int stages = layer.input_slices / STAGE_SLICES;
  RingPosition<STAGES> at;
  float sums[PATCHES][TILE_COLUMNS / 2] = {};
  decltype(epilogue(Tile{}))::Addend parts[PARTS] = {};
  Tile before = {layer.height, 0, 0};
  // A stage apart, the warpgroups reach their epilogues in turn and the tensor cores never rest.
  if (warpgroup) barrier_wait(&ring.head_start, 0);
  for (u32 index = blockIdx.x; index < tiles.count; index += gridDim.x) {
    const Tile tile = tiles[index];
    const auto start_stage = [&](int stage) {
      barrier_wait(&ring.filled[at.slot], at.parity);
      start_multiplying(sums, ring.cells[at.slot], ring.weights_of(stage, at.slot), left, stage > 0);
    };
    // The other warpgroup keeps the tensor cores busy meanwhile.
    const auto finish_stage = [&] {
      wgmma_wait<0>();
#pragma unroll
      for (int patch = 0; patch < PATCHES; ++patch) pin_registers(sums[patch]);
      if (lane == 0) barrier_arrive(&ring.drained[at.slot]);
      at.advance();
    };

    // Unrolled, because in a loop each round would wait for the fetch of the round before.
#pragma unroll
    for (int stage = 0; stage < STORING_STAGES; ++stage) {
      start_stage(stage);
#pragma unroll
      for (int part = stage; part < PARTS; part += STORING_STAGES) {
        epilogue(before).store(row(before, part), column(before, part), parts[part]);
        parts[part] = epilogue(tile).fetch(row(tile, part), column(tile, part));
      }
      finish_stage();
      if (lane == 0 && !warpgroup && index == blockIdx.x && !stage) barrier_arrive(&ring.head_start);
    }
#pragma unroll 1
    for (int stage = STORING_STAGES; stage < stages; ++stage) start_stage(stage), finish_stage();

#pragma unroll
    for (int part = 0; part < PARTS; ++part) {
      const float* own = sums[part / 2] + part % 2 * 2;
      float2 pairs[TILE_COLUMNS / 8];
#pragma unroll
      for (int group = 0; group < TILE_COLUMNS / 8; ++group)
        pairs[group] = make_float2(own[4 * group], own[4 * group + 1]);
      epilogue(tile).complete(row(tile, part), column(tile, part), pairs, parts[part]);
    }
    before = tile;
  }
#pragma unroll
  for (int part = 0; part < PARTS; ++part) epilogue(before).store(row(before, part), column(before, part), parts[part]);
}

extern "C" __global__ void __launch_bounds__(128 * (MULTIPLIERS + 1), 1)
convolution_wgmma(const __grid_constant__ Encoding encoding, const __grid_constant__ Layer layer,
                  const __grid_constant__ TensorMap input) {
  Ring& ring = *(Ring*)dynamic_shared();
  if (threadIdx.x == 0) {
    for (int slot = 0; slot < STAGES; ++slot) {
      barrier_init(&ring.filled[slot], 1);
      barrier_init(&ring.drained[slot], 4 * MULTIPLIERS);
    }
    barrier_init(&ring.head_start, 4);
    fence_async_proxy();
  }
  __syncthreads();
  let_next_kernel_start();
  wait_for_kernel_before();

  // The shuffle tells the compiler that a whole warp takes the same branch.
  const int warpgroup = __shfl_sync(~0u, (int)threadIdx.x / 128, 0);
  if (warpgroup == MULTIPLIERS) {
    release_registers<24>();
    if (threadIdx.x % 128 == 0) fill_stages(ring, layer, input);
  } else {
    claim_registers<240>();
    specialise(encoding, [&](const Encoding& encoding) { multiply_tiles(ring, layer, encoding, warpgroup); });
  }
}
