// The ways in which a residual block's result leaves the chip: as it is, or through the layer after.
//
// A whole warpgroup calls `take` for each band of a run in turn, with the band's first result.
#pragma once
#include <block_entries.cuh>

constexpr int STORES_AT_ONCE = STEPS_DOWN && CHANNELS == 64 ? 2 : 4;  // as the registers allow

DEVICE void store_band(const Layer& block, const uint4* results, int top, int left) {
  const int column = threadIdx.x % 128;
  if (column >= STRIP || left + column >= block.width) return;
#pragma unroll
  for (int row = 0; row < BAND_ROWS; ++row) {
    if (top + row >= block.height) return;
    uint4* output = block.output + destination(block, 0, top + row, left + column);
#pragma unroll STORES_AT_ONCE
    for (int slice = 0; slice < SLICES; ++slice, output += block.height * block.width)
      *output = results[(slice * BAND_ROWS + row) * INPUT_WIDTH + column];
  }
}

struct PlainExit {
  typedef NoMemory Memory;
  const Layer& block;

  DEVICE PlainExit(Memory&, Arguments arguments) : block(arguments.block) {}

  DEVICE void take(uint4* results, const Run& run, int band) {
    store_band(block, results, run.top + band * BAND_ROWS, run.left);
  }
};

// A step down; the results are stored as well, for the skip connection. A line is one step along K.
struct DownExit {
  static constexpr int COLUMNS = 2 * CHANNELS, LINES = SLICES * BAND_ROWS;
  static constexpr int LINES_AT_ONCE = CHANNELS == 32 ? 8 : 2;  // what the sums leave registers for
  struct Memory {
    SharedWeights<EXTRA_BANDS, 2 * LINES, COLUMNS> weights;  // a set for each band of a coarse row
    DEVICE void init(const Layer& layer) { weights.load(layer); }
  };

  const Memory& memory;
  const Layer &block, &layer;
  float sums[COLUMNS / 2] = {};

  DEVICE DownExit(Memory& memory, Arguments arguments)
      : memory(memory), block(arguments.block), layer(arguments.exit) {}

  DEVICE void take(uint4* results, const Run& run, int band) {
    const int top = run.top + band * BAND_ROWS, set = band & (EXTRA_BANDS - 1);
    store_band(block, results, top, run.left);
    __syncwarp();
    const int lane = threadIdx.x % 32, lane_cell = min(int(threadIdx.x / 32 % 4 * 16 + lane % 16), STRIP / 2 - 1);
    const uint4* lane_row = results + (2 * lane_cell + lane / 16);
#pragma unroll
    for (int first = 0; first < LINES; first += LINES_AT_ONCE) {
      u32 cells[LINES_AT_ONCE][4];
#pragma unroll
      for (int i = 0; i < LINES_AT_ONCE; ++i)
        load_matrices(cells[i], lane_row + (first + i) * INPUT_WIDTH);
      wgmma_begin();
#pragma unroll
      for (int i = 0; i < LINES_AT_ONCE; ++i)
        wgmma(sums, make_uint4(cells[i][0], cells[i][1], cells[i][2], cells[i][3]),
              memory.weights.operand(set, first + i), set || first || i);
      wgmma_finish(sums);
    }
    if (set < EXTRA_BANDS - 1) return;

    const CoarseShare share;
    const int left = run.left >> 1, cells = min(STRIP / 2, layer.width - left);
    const u32 slice_size = layer.height * layer.width, place = (top >> 1) * layer.width + left + share.upper;
    uint4* output = layer.output + (share.quarter * slice_size + place);
#pragma unroll
    for (int group = 0; group < COLUMNS / 32; ++group, output += 4 * slice_size)
#pragma unroll
      for (int lower = 0; lower < 2; ++lower)
        if (share.cell(lower) < cells) output[8 * lower] = halves(group, lower);
#if WRITES_FP8
    uint2* rounded = fp8_address(layer, share.quarter, slice_size, place);
#pragma unroll
    for (int group = 0; group < COLUMNS / 32; ++group, rounded += 4 * slice_size)
#pragma unroll
      for (int lower = 0; lower < 2; ++lower)
        if (share.cell(lower) < cells) rounded[16 * lower] = to_fp8(halves(group, lower));
#endif
  }

  DEVICE uint4 halves(int group, int lower) const {
    const float* pairs = sums + 16 * group + 2 * lower;
    return make_uint4(pack_halves(pairs[0], pairs[1]), pack_halves(pairs[4], pairs[5]),
                      pack_halves(pairs[8], pairs[9]), pack_halves(pairs[12], pairs[13]));
  }
};

// The network's last layer. It has only 16 columns, so the three rows that a row of results adds to
// go on N together, and their sums move up by one with each row.
struct PixelExit {
  static constexpr int TILES = 2, ROW_SUMS = 8;
  struct Memory {
    SharedWeights<3, SLICES, 3 * 16> weights;  // a set for each column of the window
    DEVICE void init(const Layer& layer) { weights.load(layer); }
  };

  const Memory& memory;
  const PixelEpilogue epilogue;
  float sums[TILES][3 * ROW_SUMS] = {};

  DEVICE PixelExit(Memory& memory, Arguments arguments)
      : memory(memory), epilogue{arguments.encoding, (int)threadIdx.x % 4} {}

  DEVICE void multiply(const uint4* first_cell) {
    constexpr int SLICE = BAND_ROWS * INPUT_WIDTH;
    const u64 cells = describe_operand(first_cell, SLICE, 8);
    pin_registers(sums[0]), pin_registers(sums[1]);
    wgmma_begin();
#pragma unroll
    for (int dx = 0; dx < 3; ++dx)
#pragma unroll
      for (int k = 0; k < SLICES / 2; ++k)
#pragma unroll
        for (int tile = 0; tile < TILES; ++tile)
          wgmma(sums[tile], cells + (2 * k * SLICE + 64 * tile + dx), memory.weights.operand(dx, k), true);
    wgmma_commit();
    wgmma_wait<0>();
    pin_registers(sums[0]), pin_registers(sums[1]);
  }

  DEVICE void take(uint4* results, const Run& run, int band) {
    const CoarseShare share;
    const int left = run.left + MARGIN_COLUMNS;
#pragma unroll 1
    for (int row = 0; row < BAND_ROWS; ++row) {
      const int finished = band * BAND_ROWS + row - 1, y = max(run.top + finished, 0);
      RawPixel pixels[TILES][2];
#pragma unroll
      for (int i = 0; i < 2 * TILES; ++i)
        pixels[i / 2][i % 2] = epilogue.fetch(y, left + i / 2 * 64 + share.cell(i % 2));
      prefetch_cell(epilogue.encoding, y + 2, left + threadIdx.x % 128);
      multiply(results + row * INPUT_WIDTH + MARGIN_COLUMNS - 1);

      const bool in_margin = u32(finished - BAND_ROWS) >= u32((run.bands - 2) * BAND_ROWS);
#pragma unroll
      for (int tile = 0; tile < TILES; ++tile) {
#pragma unroll
        for (int lower = 0; lower < 2; ++lower) {
          const float* pairs = sums[tile] + 2 * lower;
          const int column = 64 * tile + share.cell(lower);
          // A branch would keep the four pixels' arithmetic from overlapping: aim past the picture.
          const int x = in_margin || column >= STRIP_STEP ? epilogue.encoding.width : left + column;
          const float2 colours[] = {make_float2(pairs[0], pairs[1]), make_float2(pairs[4], pairs[5])};
          epilogue.complete(y, x, colours, pixels[tile][lower]);
        }
#pragma unroll
        for (int i = 0; i < 3 * ROW_SUMS; ++i) sums[tile][i] = i < 2 * ROW_SUMS ? sums[tile][i + ROW_SUMS] : 0.0f;
      }
    }
  }
};
