// A 3x3 convolution of E4M3 features with 2:4 sparse weights, on Hopper's wgmma.
//
// A block stays on its multiprocessor and takes tile after tile, always for the same 128 output
// channels. Each of two warpgroups has 64 of those, and transposes its sums to store them.
//
// Defined by denoise/backends/cuda/sparse_convolution.py:
//   STAGES  input tiles in the ring
#include <sparse_weights.cuh>

// A row of the tile is 8 of the 128 columns of a product.
constexpr int TILE_HEIGHT = 16, TILE_WIDTH = 8, BOX_HEIGHT = TILE_HEIGHT + 2, BOX_WIDTH = TILE_WIDTH + 2;
constexpr int MULTIPLIERS = PARTS;

typedef TileOrder<TILE_HEIGHT, TILE_WIDTH> Tiles;

struct __align__(128) Cells { uint4 box[INPUT_SLICES][BOX_HEIGHT][BOX_WIDTH]; };

struct Ring {
  Cells cells[STAGES];
  StepWeights weights[SHARED_STEPS ? SHARED_STEPS : 1];
  u64 filled[STAGES], drained[STAGES], turn[MULTIPLIERS];
};
static_assert(sizeof(Ring) <= SHARED_BYTES, "the launch must provide the whole ring");

// The grid is a multiple of the column tiles, so a block keeps to one of them.
DEVICE int own_column_tile(const Layer& layer) { return Tiles(layer)[blockIdx.x].column_tile; }
DEVICE const Weights& own_weights(const Layer& layer) { return ((const Weights*)layer.weights)[own_column_tile(layer)]; }

DEVICE void fill_stages(Ring& ring, const Layer& layer, const TensorMap& input) {
  const Tiles tiles(layer);
  RingPosition<STAGES> at;
  wait_for_kernel_before();
  for (u32 index = blockIdx.x; index < tiles.count; index += gridDim.x, at.advance()) {
    const Tile tile = tiles[index];
    const u32 weight_bytes = index == blockIdx.x ? SHARED_STEPS * sizeof(StepWeights) : 0;
    u64* filled = &ring.filled[at.slot];
    barrier_wait(&ring.drained[at.slot], at.parity ^ 1);
    barrier_arrive_expecting(filled, sizeof(Cells::box) + weight_bytes);
    // The map counts in 8-byte elements, two to a cell.
    load_box(&ring.cells[at.slot], &input, 2 * (tile.left - 1), tile.top - 1, 0, filled);
    if (weight_bytes) load_bytes(ring.weights, own_weights(layer).steps + REGISTER_STEPS, weight_bytes, filled);
  }
}

// Once the sums are transposed, a thread has four channels of one column of the tile's cells.
// The weights' rows are ordered so that those are neighbours: half of a slice of fp16.
struct Column {
  const Layer& layer;
  int channel, top, x, rows;  // only `rows` of its cells are inside the tensor

  DEVICE Column(const Layer& layer, Tile tile)
      : layer(layer), channel(tile.column_tile * MULTIPLIERS * ROWS + threadIdx.x / 32 * 16 + threadIdx.x % 4 * 4),
        top(tile.top), x(tile.left + threadIdx.x % 32 / 4), rows(x < layer.width ? layer.height - top : 0) {}

  DEVICE u32 place(int slice) const { return (slice * layer.height + top) * layer.width + x; }

  // Most columns are whole, and are spared a branch for each row.
  template <class Work> DEVICE void for_each_row(Work work) const {
    if (rows >= TILE_HEIGHT) {
#pragma unroll
      for (int row = 0; row < TILE_HEIGHT; ++row) work(row);
    } else {
#pragma unroll
      for (int row = 0; row < TILE_HEIGHT - 1; ++row)
        if (row < rows) work(row);
    }
  }

  DEVICE void fetch(uint2 (&cells)[TILE_HEIGHT]) const {
    const uint2* first = (const uint2*)(layer.residual + place(channel / 8)) + channel / 4 % 2;
    for_each_row([&](u32 row) { cells[row] = first[2ull * row * (u32)layer.width]; });
  }

  // The result takes the addend's place.
  DEVICE void complete(const float (&sums)[64], uint2 (&cells)[TILE_HEIGHT]) const {
    constexpr float LEAST_HALF = -65504.0f;
    const u32 least = layer.relu ? 0 : pack_halves(LEAST_HALF, LEAST_HALF);
    const auto finish = [&](const float* pair, u32 addend) {
      const u32 own = transpose_matrix(pack_halves(pair[0] * layer.scale, pair[1] * layer.scale));
      return larger_halves(add_halves(own, addend), least);
    };
#pragma unroll
    for (int row = 0; row < TILE_HEIGHT; ++row)
      cells[row] = {finish(sums + 4 * row, cells[row].x), finish(sums + 4 * row + 2, cells[row].y)};
  }

  DEVICE void store(const uint2 (&cells)[TILE_HEIGHT]) const {
    if (!WRITES_FP8 || layer.output) {
      // Space-to-depth keeps the odd rows apart from the even.
      uint2* first = (uint2*)(layer.output + destination(layer, channel / 8, top, x)) + channel / 4 % 2;
      const u32 odd = destination(layer, 0, 1, 0), two_rows = destination(layer, 0, 2, 0);
      for_each_row([&](u32 row) { (first + 2ull * (row % 2) * odd)[2ull * (row / 2) * two_rows] = cells[row]; });
    }
    if (WRITES_FP8) store_fp8([&](u32 row) { return pack_fp8(cells[row].x, cells[row].y); });
  }

  template <class Bytes> DEVICE void store_fp8(Bytes bytes) const {
    u32* first = (u32*)((uint4*)layer.fp8_output + place(channel / 16)) + channel / 4 % 4;
    for_each_row([&](u32 row) { first[4ull * row * (u32)layer.width] = bytes(row); });
  }

  // Transposing takes shared memory's time from the products. A result that only the next layer
  // reads is rounded first, which halves that.
  DEVICE void store_hidden(const float (&sums)[64]) const {
    u32 bytes[TILE_HEIGHT];
#pragma unroll
    for (int row = 0; row < TILE_HEIGHT; ++row) {
      const auto cell = [&](int i) { return pack_halves_relu(sums[4 * row + i] * layer.scale, sums[4 * row + i + 2] * layer.scale); };
      constexpr u32 SWAP_MIDDLE_BYTES = 0x3120;
      bytes[row] = __byte_perm(transpose_matrix(pack_fp8(cell(0), cell(1))), 0, SWAP_MIDDLE_BYTES);
    }
    store_fp8([&](u32 row) { return bytes[row]; });
  }
};

DEVICE void multiply_tiles(Ring& ring, const Layer& layer, const TensorMap& residual, int warpgroup) {
  const HeldWeights weights(own_weights(layer), warpgroup);
  const bool leads = threadIdx.x % 32 == 0;
  const Tiles tiles(layer);
  RingPosition<STAGES> at;
  float sums[64] = {};
  u32 turn = !warpgroup;
  wait_for_kernel_before();
  for (u32 index = blockIdx.x; index < tiles.count; index += gridDim.x, at.advance(), turn ^= 1) {
    const Column column(layer, tiles[index]);
    uint2 cells[TILE_HEIGHT] = {};
    if (layer.residual) column.fetch(cells);
    // One tile's time is not much more than memory's latency.
    if (layer.residual && threadIdx.x == 0 && index + gridDim.x < tiles.count) {
      const Tile next = tiles[index + gridDim.x];
      prefetch_box(&residual, 2 * next.left, next.top, next.column_tile * MULTIPLIERS * ROWS / 8);
    }

    barrier_wait(&ring.filled[at.slot], at.parity);
    // The warpgroups take turns, so that one multiplies while the other is in its epilogue.
    barrier_wait(&ring.turn[warpgroup], turn);
    const u64 box = describe_operand(ring.cells[at.slot].box[0][0], BOX_HEIGHT * BOX_WIDTH, BOX_WIDTH);
    weights.start_multiplying(sums, ring.weights, [&](int slice, int dy, int dx) {
      return box + ((slice * BOX_HEIGHT + dy) * BOX_WIDTH + dx);
    });
    if (leads) barrier_arrive(&ring.turn[!warpgroup]);
    wgmma_wait<0>();
    pin_registers(sums);
    if (leads) barrier_arrive(&ring.drained[at.slot]);

    if (WRITES_FP8 && layer.relu && !layer.residual && !layer.output) {
      column.store_hidden(sums);
    } else {
      column.complete(sums, cells);
      column.store(cells);
    }
  }
}

extern "C" __global__ void __launch_bounds__(128 * (MULTIPLIERS + 1), 1)
convolution_sparse(const __grid_constant__ Layer layer, const __grid_constant__ TensorMap input,
                   const __grid_constant__ TensorMap residual) {
  Ring& ring = *(Ring*)dynamic_shared();
  if (threadIdx.x == 0) {
    for (int slot = 0; slot < STAGES; ++slot) {
      barrier_init(&ring.filled[slot], 1);
      barrier_init(&ring.drained[slot], 4 * MULTIPLIERS);
    }
    for (u64& turn : ring.turn) barrier_init(&turn, 4);
    fence_async_proxy();
  }
  __syncthreads();
  let_next_kernel_start();

  // The shuffle tells the compiler that a whole warp takes the same branch.
  const int warpgroup = __shfl_sync(~0u, (int)threadIdx.x / 128, 0);
  if (warpgroup == MULTIPLIERS) {
    release_registers<24>();
    if (threadIdx.x % 128 == 0) fill_stages(ring, layer, input);
  } else {
    claim_registers<240>();
    multiply_tiles(ring, layer, residual, warpgroup);
  }
}
