// A whole residual block, x + second(relu(first(x))), of 128 channels with sparse E4M3 weights.
//
// Alone, the second layer waits on memory, and both need copies of their inputs in E4M3. Here only
// x and the result leave the chip. A thread block walks down a strip of 60 columns, whose rows flow
// through rings in shared memory:
//
//   loaded as halves -> rounded to E4M3 -> first -> hidden -> second -> added to the halves -> stored
//
// Each layer has a warpgroup. In the third, one warp loads, two round and one stores.
#define INPUT_SLICES 8
#define REGISTER_STEPS 16
#define WRITES_FP8 0
#include <sparse_weights.cuh>
#include <strips.cuh>

// Columns beyond those needed are made of whatever follows in memory, and are never used.
constexpr int WIDTH = 64, STRIP = WIDTH - 4, HALF_SLOTS = 8, WARPS = 4, ROUNDING_WARPS = WIDTH / 32;

typedef StripRun<STRIP> Run;

DEVICE void arrive_as_warp(u64* barrier) {
  fence_async_proxy();
  __syncwarp();
  if (threadIdx.x % 32 == 0) barrier_arrive(barrier);
}

// Its barriers count warps.
template <int SLICES, int SLOTS> struct Rows {
  typedef RingPosition<SLOTS> Position;
  __align__(128) uint4 lines[SLOTS][SLICES][WIDTH];
  u64 filled[SLOTS], drained[SLOTS];

  DEVICE void init(u32 writers, u32 readers) {
    for (int slot = 0; slot < SLOTS; ++slot) barrier_init(&filled[slot], writers), barrier_init(&drained[slot], readers);
  }
  DEVICE void wait_for_room(Position at) { barrier_wait(&drained[at.slot], at.parity ^ 1); }
  DEVICE void wait_for_row(Position at) { barrier_wait(&filled[at.slot], at.parity); }
  DEVICE void publish(Position at) { arrive_as_warp(&filled[at.slot]); }
  DEVICE void release(Position& at, int count = 1) {
    for (; count; --count, at.advance())
      if (threadIdx.x % 32 == 0) barrier_arrive(&drained[at.slot]);
  }
};

typedef Rows<2 * INPUT_SLICES, HALF_SLOTS> HalfRows;
typedef Rows<INPUT_SLICES, 4> ByteRows;

struct Shared {
  HalfRows halves;
  ByteRows rounded, hidden;
  __align__(128) StepWeights last_steps[2][SHARED_STEPS];
  u64 finished[HALF_SLOTS];  // a ring of its own: rows above and below a run get no result
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the launch must provide every ring");

DEVICE void load_rows(HalfRows& halves, const Layer& block, const TensorMap& input) {
  HalfRows::Position at;
  wait_for_kernel_before();
  for (Run run(block); run.advance();)
    for (int y = run.top - 2; y < run.top + run.rows() + 2; ++y, at.advance()) {
      halves.wait_for_room(at);
      barrier_arrive_expecting(&halves.filled[at.slot], sizeof(halves.lines[0]));
      // The map counts in 8-byte elements, two to a cell.
      load_box(halves.lines[at.slot], &input, 2 * (run.left - 2), y, 0, &halves.filled[at.slot]);
    }
}

DEVICE void round_rows(Shared& shared, const Layer& block) {
  const int column = threadIdx.x % WIDTH;
  HalfRows::Position from;
  ByteRows::Position to;
  for (Run run(block); run.advance();)
    for (int row = 0; row < run.rows() + 4; ++row, from.advance(), to.advance()) {
      shared.halves.wait_for_row(from);
      shared.rounded.wait_for_room(to);
      const auto& halves = shared.halves.lines[from.slot];
#pragma unroll
      for (int first = 0; first < INPUT_SLICES; first += 2) {
        // Two at a time, since a load must wait for any store before it.
        uint2 bytes[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) bytes[i] = to_fp8(halves[2 * first + i][column]);
#pragma unroll
        for (int i = 0; i < 2; ++i)
          shared.rounded.lines[to.slot][first + i][column] = {bytes[2 * i].x, bytes[2 * i].y, bytes[2 * i + 1].x, bytes[2 * i + 1].y};
      }
      shared.rounded.publish(to);
    }
}

struct Convolution {
  const HeldWeights parts[PARTS];
  const StepWeights* last_steps;

  DEVICE Convolution(const Layer& layer, const StepWeights* last_steps)
      : parts{{*(const Weights*)layer.weights, 0}, {*(const Weights*)layer.weights, 1}}, last_steps(last_steps) {}

  // The second part is the last to read the window's first row.
  DEVICE void multiply(float (&sums)[WIDTH / 2], int part, ByteRows& input, ByteRows::Position& window) const {
    if (!part)
#pragma unroll
      for (int dy = 0; dy < 3; ++dy) input.wait_for_row(window.ahead(dy));
    parts[part].start_multiplying(sums, last_steps, [&](int slice, int dy, int dx) {
      return describe_operand(input.lines[window.ahead(dy).slot][0], WIDTH, 8) + (slice * WIDTH + dx);
    });
    wgmma_wait<0>();
    pin_registers(sums);
    if (part) input.release(window);
  }
};

// Its rows r and r + 8 are neighbouring channels, so a pair of bytes can be transposed as one half.
DEVICE void first_convolution(Shared& shared, const Layer& layer) {
  const Convolution convolution(layer, shared.last_steps[0]);
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32 % WARPS;
  ByteRows::Position from, to;
  for (Run run(layer); run.advance(); shared.rounded.release(from, 2))
    for (int y = run.top - 1; y <= run.top + run.rows(); ++y, to.advance()) {
      // The second layer must see zeros beyond the picture, not this one's spill.
      const float scale = u32(y) < (u32)layer.height ? layer.scale : 0.0f;
      const u32 border = (lane ? layer.width : -1) - (run.left - 1);
#pragma unroll
      for (int part = 0; part < PARTS; ++part) {
        float sums[WIDTH / 2];
        convolution.multiply(sums, part, shared.rounded, from);
        if (!part) shared.hidden.wait_for_room(to);
        uint4* line = shared.hidden.lines[to.slot][WARPS * part + warp];
        const auto cell = [&](int i) { return pack_halves_relu(sums[i] * scale, sums[i + 2] * scale); };
#pragma unroll
        for (int column = 0; column < WIDTH; column += 32) {
          u32 bytes[4];
#pragma unroll
          for (int i = 0; i < 4; ++i) bytes[i] = pack_fp8(cell(column / 2 + 4 * i), cell(column / 2 + 4 * i + 1));
          store_matrices_transposed(line + column + lane, bytes);
        }
        __syncwarp();
        if (lane < 2 && border < WIDTH) line[border] = uint4{};
      }
      shared.hidden.publish(to);
    }
}

// A warp's two lines of x become those of the result, moved to their start. For space-to-depth,
// the even cells go to a line's first half and the odd ones to its second.
DEVICE void add_to_lines(uint4 (*lines)[WIDTH], const float (&sums)[WIDTH / 2], const Layer& layer) {
  const int lane = threadIdx.x % 32, column = lane / 16 * 8 + lane % 8;
  uint4* line = lines[lane / 8 % 2];
  u32 pairs[WIDTH / 16][4];
#pragma unroll
  for (int step = 0; step < WIDTH / 16; ++step) {
    load_matrices_transposed(pairs[step], line + min(16 * step + column + 2, WIDTH - 1));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* own = sums + 8 * step + 2 * i;
      pairs[step][i] = add_halves(pack_halves(own[0] * layer.scale, own[1] * layer.scale), pairs[step][i]);
    }
  }
  __syncwarp();
  const int shift = layer.resampling == SPACE_TO_DEPTH;
  line += (column & shift) * (WIDTH / 2) + (column >> shift);
#pragma unroll
  for (int step = 0; step < WIDTH / 16; ++step) store_matrices_transposed(line + (16 * step >> shift), pairs[step]);
}

DEVICE void second_convolution(Shared& shared, const Layer& layer) {
  const Convolution convolution(layer, shared.last_steps[1]);
  const int warp = threadIdx.x / 32 % WARPS;
  ByteRows::Position from;
  HalfRows::Position residual, finished;
  for (Run run(layer); run.advance(); shared.hidden.release(from, 2), residual.advance(2)) {
    residual.advance(2);
    for (int row = 0; row < run.rows(); ++row, residual.advance(), finished.advance()) {
#pragma unroll
      for (int part = 0; part < PARTS; ++part) {
        float sums[WIDTH / 2];
        convolution.multiply(sums, part, shared.hidden, from);
        if (!part) shared.halves.wait_for_row(residual);
        add_to_lines(shared.halves.lines[residual.slot] + 2 * (WARPS * part + warp), sums, layer);
      }
      arrive_as_warp(&shared.finished[finished.slot]);
    }
  }
}

// Each lane copies one line, or half of one for space-to-depth.
DEVICE void store_rows(Shared& shared, const Layer& layer) {
  const int slice = threadIdx.x % 16, odd = threadIdx.x / 16 % 2, shift = layer.resampling == SPACE_TO_DEPTH;
  HalfRows::Position at, finished;
  for (Run run(layer); run.advance(); shared.halves.release(at, 2))
    for (int y = run.top; y < run.top + run.rows(); ++y, finished.advance()) {
      // Once a row is finished, all that its window needs have been rounded.
      barrier_wait(&shared.finished[finished.slot], finished.parity);
      if (y == run.top) shared.halves.release(at, 2);
      if (odd <= shift && y < layer.height)
        store_bytes(layer.output + destination(layer, slice, y, run.left + odd),
                    shared.halves.lines[at.slot][slice] + odd * (WIDTH / 2),
                    sizeof(uint4) * min(STRIP, layer.width - run.left) >> shift);
      wait_for_stores_to_read();
      __syncwarp();
      shared.halves.release(at);
    }
}

extern "C" __global__ void __launch_bounds__(3 * 128, 1)
residual_block_sparse(const __grid_constant__ Layer first, const __grid_constant__ Layer second,
                      const __grid_constant__ TensorMap input) {
  Shared& shared = *(Shared*)dynamic_shared();
  if (threadIdx.x == 0) {
    shared.halves.init(1, 1);
    shared.rounded.init(ROUNDING_WARPS, WARPS);
    shared.hidden.init(WARPS, WARPS);
    for (u64& barrier : shared.finished) barrier_init(&barrier, WARPS);
  }
  constexpr int STEP = sizeof(StepWeights) / sizeof(uint4);
  for (int at = threadIdx.x; at < SHARED_STEPS * STEP; at += blockDim.x) {
    copy_async((uint4*)shared.last_steps[0] + at, first.weights + REGISTER_STEPS * STEP + at, true);
    copy_async((uint4*)shared.last_steps[1] + at, second.weights + REGISTER_STEPS * STEP + at, true);
  }
  wait_for_copies();
  fence_async_proxy();
  __syncthreads();
  let_next_kernel_start();

  // The shuffle tells the compiler that a whole warp takes the same branch.
  const int warp = __shfl_sync(~0u, (int)threadIdx.x / 32, 0);
  if (warp < 2 * WARPS) {
    claim_registers<232>();
    if (warp < WARPS)
      first_convolution(shared, first);
    else
      second_convolution(shared, second);
  } else {
    release_registers<40>();
    if (warp < 2 * WARPS + ROUNDING_WARPS)
      round_rows(shared, first);
    else if (warp == 2 * WARPS + ROUNDING_WARPS)
      store_rows(shared, second);
    else if (threadIdx.x % 32 == 0)
      load_rows(shared.halves, first, input);
  }
}
