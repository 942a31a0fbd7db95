// The ways in which a residual block's input reaches its ring: as it is, or through the layer before.
//
// A whole warpgroup calls `fill` for each band of a run in turn, with the band's first cell, and
// whether it is the run's first or last. WRITERS is how many arrivals complete a band.
#pragma once
#include <band.cuh>
#include <fused_encoding.cuh>

struct Arguments {
  const Layer &entry, &block, &exit;
  const Encoding& encoding;
  const TensorMap& input;
};

struct NoMemory {
  DEVICE void init(const Layer&) {}
};

struct PlainEntry {
  typedef NoMemory Memory;
  static constexpr int WRITERS = 1;
  const Arguments arguments;

  DEVICE PlainEntry(Memory&, Arguments arguments) : arguments(arguments) {}

  DEVICE void fill(InputRing& ring, InputRing::Position at, int top, int left, bool, bool) {
    if (threadIdx.x % 128 == 0) {
      ring.wait_for_room(at);
      barrier_arrive_expecting(&ring.filled[at.slot], sizeof(ring.bands[0]));
      // The map counts in 8-byte elements, two to a cell.
      load_box(ring.bands[at.slot], &arguments.input, 2 * left, top, 0, &ring.filled[at.slot]);
    }
    __syncwarp();
  }
};

// The network's first layer. Each thread turns one column of the picture's cells into features.
struct PixelEntry {
  typedef Ring<2, 128, EXTRA_BANDS + 2> FeatureRing;
  // Converting a cell takes the registers that five steps' weights would.
  typedef BandConvolution<2, 5> Convolution;
  struct Memory {
    FeatureRing features;
    Convolution::LastSteps last_steps;

    DEVICE void init(const Layer& layer) {
      if (threadIdx.x == 0) features.init(WARPGROUP);
      last_steps.load(layer.weights);
    }
  };
  static constexpr int WRITERS = WARPGROUP;

  FeatureRing& features;
  const Arguments arguments;
  const Convolution convolution;
  FeatureRing::Position from, to;

  DEVICE PixelEntry(Memory& memory, Arguments arguments)
      : features(memory.features), arguments(arguments), convolution(arguments.entry.weights, memory.last_steps) {}

  DEVICE void convert(int top, int left) {
    const Encoding& encoding = arguments.encoding;
    const int column = threadIdx.x % 128;
    features.wait_for_room(to);
#pragma unroll 1
    for (int row = 0; row < BAND_ROWS; ++row) {
      InputCell cell;
      cell.load(encoding, top + row, left + column);
      prefetch_cell(encoding, top + row + BAND_ROWS, left + column);
      encode_cell(encoding, cell, features.bands[to.slot][0][row][column], features.bands[to.slot][1][row][column]);
    }
    features.publish(to);
    to.advance();
  }

  DEVICE void fill(InputRing& ring, InputRing::Position at, int top, int left, bool first, bool last) {
#pragma unroll 1
    for (int band = first ? 0 : EXTRA_BANDS; band <= EXTRA_BANDS; ++band) convert(top - 1 + band * BAND_ROWS, left - 1);
    make_band<false>(convolution, features, from, ring, at, arguments.block, top, left);
    features.release(from);
    from.advance();
    if (last) features.release_rest(from);
  }
};

// A step up. The skip connection is copied to its place in the band, and the product added there.
struct UpEntry {
  static constexpr int K_GROUPS = 2 * SLICES / 4;
  struct Memory {
    SharedWeights<EXTRA_BANDS, 2 * SLICES, 128> weights;  // a set for each band of a coarse row
    DEVICE void init(const Layer& layer) { weights.load(layer); }
  };
  static constexpr int WRITERS = WARPGROUP;

  const Memory& memory;
  const Layer& layer;
  const CoarseShare share = {};
  uint4 inputs[K_GROUPS][2] = {};

  DEVICE UpEntry(Memory& memory, Arguments arguments) : memory(memory), layer(arguments.entry) {}

  DEVICE u32 slice_size() const { return layer.height * layer.width; }
  DEVICE bool in_band(int lower) const { return share.cell(lower) < INPUT_WIDTH / 2; }

  // Where this thread's coarse cell lies in a slice; negative beyond the picture.
  DEVICE int place(int top, int left, int lower) const {
    const u32 y = top >> 1, x = (left >> 1) + share.cell(lower);
    return in_band(lower) && y < (u32)layer.height && x < (u32)layer.width ? int(y * layer.width + x) : -1;
  }

  DEVICE void load_inputs(int top, int left) {
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const int at = place(top, left, lower);
      const uint4* input = layer.input + (share.quarter * slice_size() + at);
#pragma unroll
      for (int group = 0; group < K_GROUPS; ++group, input += 4 * slice_size())
        inputs[group][lower] = at < 0 ? uint4{} : *input;
    }
  }

  template <class Use> DEVICE void for_skip_pieces(int top, int left, Use use) const {
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const int at = place(top, left, lower);
      const uint4* skip = layer.residual + (share.stacked_slice(top) * slice_size() + max(at, 0));
#pragma unroll
      for (int group = 0; group < 4; ++group, skip += 4 * EXTRA_BANDS * slice_size())
        if (in_band(lower)) use(group, lower, skip, at >= 0);
    }
  }

  DEVICE void fill(InputRing& ring, InputRing::Position at, int top, int left, bool first, bool last) {
    uint4* band = ring.bands[at.slot][0][0];
    if (first) load_inputs(top, left);
    ring.wait_for_room(at);
    for_skip_pieces(top, left, [&](int group, int lower, const uint4* skip, bool inside) {
      copy_async(share.piece(band, group, lower), skip, inside);
    });
    if (!last) for_skip_pieces(top + BAND_ROWS, left, [](int, int, const uint4* skip, bool) { prefetch(skip); });
#pragma unroll
    for (int pass = 0; pass < 2; ++pass) {
      float sums[PASS / 2];
      wgmma_begin();
#pragma unroll
      for (int group = 0; group < K_GROUPS; ++group)
        multiply_pieces(sums, inputs[group], memory.weights, top & (EXTRA_BANDS - 1), group, pass * PASS, group > 0);
      wgmma_finish(sums);
      wait_for_copies();
#pragma unroll
      for (int lower = 0; lower < 2; ++lower)
#pragma unroll
        for (int group = 0; group < 2; ++group) {
          if (!in_band(lower)) continue;
          uint4& piece = *share.piece(band, 2 * pass + group, lower);
          const float* pairs = sums + 16 * group + 2 * lower;
          const uint4 skip = piece;
          piece = make_uint4(add_to_halves(skip.x, pairs[0], pairs[1]), add_to_halves(skip.y, pairs[4], pairs[5]),
                             add_to_halves(skip.z, pairs[8], pairs[9]), add_to_halves(skip.w, pairs[12], pairs[13]));
        }
    }
    ring.publish(at);
    // Asked for a band ahead, since one band's time is not much more than memory's latency.
    if (!last && (top + BAND_ROWS) % 2 == 0) load_inputs(top + BAND_ROWS, left);
  }
};
