// A whole residual block, x + second(relu(first(x))), of 32 or 64 channels on Hopper, with the
// layer before it and the layer after it.
//
// Alone, layers this narrow wait on memory. Here the activations between them never leave the chip.
// Bands of rows (see band.cuh) flow through rings in shared memory, from warpgroup to warpgroup:
//
//   entry -> input ring -> first -> hidden ring -> second -> added in the input ring -> exit
//
// Entry and exit share a warpgroup unless both are layers.
//
// Defined by denoise/backends/cuda/residual_block.py:
//   CHANNELS                    32 or 64
//   READS_PIXELS or STEPS_UP    the layer before, if it is included
//   WRITES_PIXELS or STEPS_DOWN the layer after, if it is included
//   FIRST_IS_SPARSE             whether the block's first layer has 2:4 sparse weights
#include <block_exits.cuh>

#if READS_PIXELS
typedef PixelEntry Entry;
#elif STEPS_UP
typedef UpEntry Entry;
#else
typedef PlainEntry Entry;
#endif

#if WRITES_PIXELS
typedef PixelExit Exit;
#elif STEPS_DOWN
typedef DownExit Exit;
#else
typedef PlainExit Exit;
#endif

constexpr bool ENTRY_ALONE = (READS_PIXELS || STEPS_UP) && (WRITES_PIXELS || STEPS_DOWN);
constexpr int WARPGROUPS = ENTRY_ALONE ? 4 : 3;
constexpr int EDGE_REGISTERS = 104, CONVOLUTION_REGISTERS = ENTRY_ALONE ? 152 : 200;

// wgmma cannot use a thread's first 24 registers, which leaves these one step short.
typedef BandConvolution<SLICES, 1> Convolution;
constexpr int FIRST_WEIGHTS = FIRST_IS_SPARSE ? SparseBandConvolution::WEIGHTS : Convolution::WEIGHTS;

struct Shared {
  Entry::Memory entry;
  InputRing input;
  HiddenRing hidden;
  Exit::Memory exit;
  Convolution::LastSteps last_steps[2];
  u64 finished[INPUT_SLOTS];  // a ring of its own: bands above and below a run get no result
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the launch must provide every ring");

// Takes the entry through the runs, a band at a time.
struct Feeder {
  InputRing& ring;
  Entry entry;
  Run run;
  InputRing::Position at;
  int band = 0;
  bool has_more;

  DEVICE Feeder(Shared& shared, Arguments arguments)
      : ring(shared.input), entry(shared.entry, arguments), run(arguments.block), has_more(run.advance()) {}

  DEVICE void feed() {
    const bool last = band == run.bands + 2 * EXTRA_BANDS - 1;
    entry.fill(ring, at, run.top - 2 + band * BAND_ROWS, run.left - 2, band == 0, last);
    at.advance();
    band = last ? 0 : band + 1;
    if (last) has_more = run.advance();
  }
};

DEVICE void first_convolution(Shared& shared, const Layer& block) {
#if FIRST_IS_SPARSE
  const SparseBandConvolution convolution(block.weights);
#else
  const Convolution convolution(block.weights, shared.last_steps[0]);
#endif
  InputRing::Position from;
  HiddenRing::Position to;
  for (Run run(block); run.advance(); shared.input.release_rest(from))
    for (int band = 0; band < run.bands + EXTRA_BANDS; ++band, from.advance(), to.advance()) {
      make_band<true>(convolution, shared.input, from, shared.hidden, to, block, run.top - 1 + band * BAND_ROWS,
                      run.left - 1);
      // The exit releases the bands that get a result.
      if (band < EXTRA_BANDS) shared.input.release(from);
    }
}

template <int COUNT> DEVICE void add_to_line(uint4* line, int first, const float (&sums)[COUNT], int lane_column) {
#pragma unroll
  for (int column = 0; column < 2 * COUNT; column += 16) {
    // The strip ends half way through its last step, whose other half goes to a spent cell.
    const bool whole = column + 16 <= 2 * COUNT;
    uint4* cell = line + (whole || lane_column < 8 ? 2 + first + column + lane_column : INPUT_WIDTH - 1);
    u32 pairs[4];
    load_matrices_transposed(pairs, cell);
#pragma unroll
    for (int i = 0; i < (whole ? 4 : 2); ++i)
      pairs[i] = add_to_halves(pairs[i], sums[column / 2 + 2 * i], sums[column / 2 + 2 * i + 1]);
    store_matrices_transposed(cell, pairs);
  }
}

DEVICE void second_convolution(Shared& shared, const Layer& block) {
  const Convolution convolution(block.weights + FIRST_WEIGHTS, shared.last_steps[1]);
  const WarpShare share;
  InputRing::Position residual, finished;
  HiddenRing::Position from;
  for (Run run(block); run.advance(); shared.hidden.release_rest(from), residual.advance(EXTRA_BANDS)) {
    residual.advance(EXTRA_BANDS);
    for (int band = 0; band < run.bands; ++band, from.advance(), residual.advance(), finished.advance()) {
      // Once this window is there, the first convolution has done with the residual's band.
      shared.hidden.wait_for_window(from);
      shared.input.wait_for_band(residual);
      auto& line = shared.input.bands[residual.slot][share.slice][share.row];

      float left_sums[PASS / 2], right_sums[(STRIP - PASS) / 2];
      convolution.multiply(left_sums, shared.hidden, from, 0);
      add_to_line(line, 0, left_sums, share.column);
      convolution.multiply(right_sums, shared.hidden, from, PASS);
      shared.hidden.release(from);
      add_to_line(line, PASS, right_sums, share.column);

      if (WRITES_PIXELS) share.zero_beyond(line, block, run.top + band * BAND_ROWS, run.left - 2);
      arrive_with_writes(&shared.finished[finished.slot]);
    }
  }
}

// Before each band, `refill` is told how many slots have come free, or are about to.
template <class Refill> DEVICE void drain(Shared& shared, Arguments arguments, Refill refill) {
  Exit exit(shared.exit, arguments);
  InputRing::Position at, finished;
  int vacant = INPUT_SLOTS;
  for (Run run(arguments.block); run.advance(); at.advance(EXTRA_BANDS), vacant += EXTRA_BANDS) {
    at.advance(EXTRA_BANDS), vacant += EXTRA_BANDS;
    for (int band = 0; band < run.bands; ++band, at.advance(), finished.advance(), vacant = 1) {
      refill(vacant);
      barrier_wait(&shared.finished[finished.slot], finished.parity);
      exit.take(shared.input.bands[at.slot][0][0] + 2, run, band);
      shared.input.release(at);
    }
  }
}

DEVICE void enter_and_exit(Shared& shared, Arguments arguments, int warpgroup) {
  if (!ENTRY_ALONE) {
    Feeder feeder(shared, arguments);
    drain(shared, arguments, [&](int vacant) {
#pragma unroll 1
      for (; vacant && feeder.has_more; --vacant) feeder.feed();
    });
  } else if (warpgroup == 2) {
    for (Feeder feeder(shared, arguments); feeder.has_more;) feeder.feed();
  } else {
    drain(shared, arguments, [](int) {});
  }
}

extern "C" __global__ void __launch_bounds__(WARPGROUP * WARPGROUPS, 1)
residual_block_wgmma(const __grid_constant__ Encoding encoding, const __grid_constant__ Layer entry,
                     const __grid_constant__ Layer block, const __grid_constant__ Layer exit,
                     const __grid_constant__ TensorMap input) {
  Shared& shared = *(Shared*)dynamic_shared();
  if (threadIdx.x == 0) {
    shared.input.init(Entry::WRITERS);
    shared.hidden.init(WARPGROUP);
    for (u64& barrier : shared.finished) barrier_init(&barrier, WARPGROUP);
  }
  shared.entry.init(entry);
  shared.exit.init(exit);
  if (!FIRST_IS_SPARSE) shared.last_steps[0].load(block.weights);
  shared.last_steps[1].load(block.weights + FIRST_WEIGHTS);
  wait_for_copies();
  fence_async_proxy();
  __syncthreads();
  let_next_kernel_start();

  // The shuffle tells the compiler that a whole warp takes the same branch.
  const int warpgroup = __shfl_sync(~0u, (int)threadIdx.x / 128, 0);
  if (warpgroup < 2) {
    claim_registers<CONVOLUTION_REGISTERS>();
    if (warpgroup == 0)
      first_convolution(shared, block);
    else
      second_convolution(shared, block);
  } else {
    release_registers<EDGE_REGISTERS>();
    wait_for_kernel_before();
    specialise(encoding, [&](const Encoding& encoding) {
      enter_and_exit(shared, {entry, block, exit, encoding, input}, warpgroup);
    });
  }
}
