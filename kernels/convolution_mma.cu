// Convolution as an implicit-im2col GEMM on mma.sync, for every card from sm_75 up.
//
// A block makes one tile of 16x16 cells, each of its four warps four rows of it. K goes by in
// stages of a few input planes with their weights. Blocks are small, so that a multiprocessor holds
// several and one's loads and stores hide behind another's arithmetic.
//
// Defined by denoise/backends/cuda/convolution.py:
//   SIDE           1 or 3, the side of the convolution's window
//   TILE_COLUMNS   output channels of a tile
//   STAGE_PLANES   input planes of a stage
//   STAGES         2 to load one stage while multiplying another, 1 where shared memory is scarce
//   READS_PIXELS   whether this is a network's first layer
//   WRITES_PIXELS  whether it is the last
#include <frame.cuh>

constexpr int TILE_SIDE = 16, WARPS = 4, THREADS = 32 * WARPS, WARP_ROWS = TILE_SIDE / WARPS;
constexpr int HALO = SIDE / 2, TAPS = SIDE * SIDE, BOX_SIDE = TILE_SIDE + 2 * HALO;
constexpr int GROUPS = TILE_COLUMNS / 8;

struct Stage {
  uint4 cells[STAGE_PLANES][BOX_SIDE][BOX_SIDE];
  uint4 weights[TAPS][STAGE_PLANES][TILE_COLUMNS];
};
static_assert(STAGES * sizeof(Stage) <= SHARED_BYTES, "the launch must provide every stage");

struct Tile { int top, left, column_tile; };

// Tiles that share their input come one after another, so that it is read from memory once.
DEVICE Tile tile_of_block(const Layer& layer) {
  const u32 index = layer.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const u32 across = (layer.width + TILE_SIDE - 1) / TILE_SIDE, place = index / layer.column_tiles;
  return {int(place / across * TILE_SIDE), int(place % across * TILE_SIDE), int(index % layer.column_tiles)};
}

DEVICE void load_stage(Stage& stage, const Layer& layer, const Frame& frame, Tile tile, int first_plane) {
  constexpr int WEIGHTS = TAPS * STAGE_PLANES * TILE_COLUMNS, CELLS = BOX_SIDE * BOX_SIDE;
  const uint4* weights =
      layer.weights + (tile.column_tile * layer.input_planes + first_plane) * TAPS * TILE_COLUMNS;
#pragma unroll
  for (int round = 0; round < WEIGHTS; round += THREADS) {
    const int i = round + threadIdx.x;
    if (round + THREADS <= WEIGHTS || i < WEIGHTS) copy_async(stage.weights[0][0] + i, weights + i, true);
  }
#pragma unroll
  for (int round = 0; round < CELLS; round += THREADS) {
    const u32 i = round + threadIdx.x, row = i / BOX_SIDE, column = i % BOX_SIDE;
    if (round + THREADS > CELLS && i >= CELLS) break;
    const int y = tile.top - HALO + row, x = tile.left - HALO + column;
#if READS_PIXELS
    const InputCell cell = load_input_cell(frame, y, x);
    stage.cells[0][row][column] = cell.planes[0];
    stage.cells[1][row][column] = cell.planes[1];
#else
    const bool inside = (u32)y < (u32)layer.height && (u32)x < (u32)layer.width;
    const u32 place = inside ? y * layer.width + x : 0, plane_size = layer.height * layer.width;
#pragma unroll
    for (int plane = 0; plane < STAGE_PLANES; ++plane)
      copy_async(&stage.cells[plane][row][column],
                 layer.input + ((first_plane + plane) * plane_size + place), inside);
#endif
  }
}

DEVICE void multiply_stage(float (&sums)[WARP_ROWS][GROUPS][4], const Stage& stage) {
  const int top = threadIdx.x / 32 * WARP_ROWS, lane = threadIdx.x % 32;
#pragma unroll
  for (int plane = 0; plane < STAGE_PLANES; plane += 2)
#pragma unroll
    for (int dx = 0; dx < SIDE; ++dx) {
      // A row of cells is loaded once and serves every tap above and below it.
      u32 cells[WARP_ROWS + 2 * HALO][4];
#pragma unroll
      for (int row = 0; row < WARP_ROWS + 2 * HALO; ++row)
        load_matrices(cells[row], &stage.cells[plane + lane / 16][top + row][dx + lane % 16]);
#pragma unroll
      for (int dy = 0; dy < SIDE; ++dy)
#pragma unroll
        for (int group = 0; group < GROUPS; group += 2) {
          u32 weights[4];
          load_matrices(weights, &stage.weights[dy * SIDE + dx][plane + lane / 8 % 2]
                                               [8 * (group + lane / 16) + lane % 8]);
#pragma unroll
          for (int row = 0; row < WARP_ROWS; ++row) {
            mma_16x8x16(sums[row][group], cells[row + dy], weights[0], weights[1]);
            mma_16x8x16(sums[row][group + 1], cells[row + dy], weights[2], weights[3]);
          }
        }
    }
}

DEVICE void finish_tile(const float (&sums)[WARP_ROWS][GROUPS][4], const Layer& layer,
                        const Frame& frame, Tile tile) {
  const int lane = threadIdx.x % 32;
  const Epilogue epilogue = make_epilogue(layer, frame, tile.column_tile, lane % 4);
  const int y = tile.top + threadIdx.x / 32 * WARP_ROWS, x = tile.left + lane / 4;

  // All loads come before any store: the compiler may not reorder them, as they can overlap.
  Epilogue::Addend addends[WARP_ROWS][2] = {};
#if !READS_PIXELS
#pragma unroll
  for (int row = 0; row < WARP_ROWS; ++row)
#pragma unroll
    for (int half = 0; half < 2; ++half) addends[row][half] = epilogue.fetch(y + row, x + 8 * half);
#endif
#pragma unroll
  for (int row = 0; row < WARP_ROWS; ++row)
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float2 pairs[GROUPS];
#pragma unroll
      for (int group = 0; group < GROUPS; ++group)
        pairs[group] = make_float2(sums[row][group][2 * half], sums[row][group][2 * half + 1]);
      epilogue.finish(y + row, x + 8 * half, pairs, addends[row][half]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, READS_PIXELS ? 3 : 2)
convolution_mma(const __grid_constant__ Layer layer, const __grid_constant__ Frame frame) {
  Stage* stages = (Stage*)dynamic_shared();
  const Tile tile = tile_of_block(layer);
  const int stage_count = READS_PIXELS ? 1 : layer.input_planes / STAGE_PLANES;
  float sums[WARP_ROWS][GROUPS][4] = {};

  load_stage(stages[0], layer, frame, tile, 0);
#pragma unroll 1
  for (int next = 1; next <= stage_count; ++next) {
    wait_for_copies();
    __syncthreads();
    if (STAGES == 2 && next < stage_count)
      load_stage(stages[next % STAGES], layer, frame, tile, next * STAGE_PLANES);
    multiply_stage(sums, stages[(next - 1) % STAGES]);
    if (STAGES == 1 && next < stage_count) {
      __syncthreads();
      load_stage(stages[0], layer, frame, tile, next * STAGE_PLANES);
    }
  }
  finish_tile(sums, layer, frame, tile);
}
