// Convolution of each channel with one 2-D kernel of any size, as a banded GEMM.
//
// A banded matrix times rows of samples slides a column of weights down them, 16 rows at a time,
// whatever the number of channels. A general kernel is one such product for each of its columns. A
// separable one takes a single product, whose sums stay in registers as the left operand of a
// second band, which slides across.
//
// A block makes 64 rows of 128 samples, each warp 16 rows of 64. Their surroundings go through
// shared memory in boxes, of which kernels up to 33x33 need one.
//
// Defined by denoise/backends/cuda/stencil.py:
//   SEPARABLE
//   PRECISE     whether operands are split into two halves each, for 22 bits; if not, bytes only
#include <images.cuh>

constexpr int THREADS = 256, WARPS = THREADS / 32, TILE_ROWS = 64, TILE_SAMPLES = 128;
constexpr int WARP_SAMPLES = 64, GROUPS = WARP_SAMPLES / 8;
constexpr int BOX_STEPS = 3;  // steps of 16 rows along a band
constexpr int BOX_ROWS = TILE_ROWS + 16 * (BOX_STEPS - 1), BOX_SAMPLES = THREADS;
constexpr int PARTS = PRECISE ? 2 : 1;
constexpr float BAND_SUM = 1 << 14;  // no band's absolute sum is more
constexpr float NEAR_EXTENTS = 1 << 16;

// Mirrored by STENCIL in denoise/backends/cuda/stencil.py. Part 0 of a weight is its first 11 bits.
struct Stencil {
  const uint4* down;  // [kernel column, unless separable][step][part][lane]
  const u32* across;  // [8x8 block along the band, from the eighth before it][part][lane]
  int rows, columns, border;
  float fill, middle, extent;
  float total, unscale;  // the weights' sum, and the factor that undoes the bands' scale
};

struct Shared {
  union {
    uint4 box[BOX_ROWS / 8][BOX_SAMPLES];  // eight rows of a sample together, so any shift is aligned
    float results[TILE_ROWS][TILE_SAMPLES + 8];
  };
  int row_starts[BOX_ROWS];
  float2 ranges[WARPS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the launch must provide the box");

typedef float Sums[GROUPS][4];

struct Block {
  const Images& images;
  const Stencil& stencil;
  Shared& shared;
  Corner corner;

  // The tile's surroundings, padded to whole steps.
  DEVICE int steps() const { return (stencil.rows + 30) / 16; }
  DEVICE int reach() const { return (stencil.columns - 1) * images.channels; }
  DEVICE static int rows_for(int steps) { return TILE_ROWS + 16 * (steps - 1); }
  DEVICE static int samples_for(int reach) { return (TILE_SAMPLES + reach + 15) / 16 * 16; }

  // Where a row, or a sample, of the surroundings lies in the source; negative for the fill.
  DEVICE int row_start(int row) const {
    const int y = index_within(corner.top + row - stencil.rows / 2, images.height, stencil.border);
    return y * images.width * images.channels;
  }
  DEVICE int place_in_row(int sample) const {
    sample += corner.left;
    const int x = images.channels == 3 ? sample / 3 : sample, channel = sample - x * images.channels;
    return index_within(x - stencil.columns / 2, images.width, stencil.border) * images.channels + channel;
  }
  DEVICE float fetch(Samples source, int start, int place) const {
    return (start | place) < 0 ? stencil.fill : source[start + place];
  }

  DEVICE int warp_top() const { return threadIdx.x / 64 * 16; }
  DEVICE int warp_left() const { return threadIdx.x / 32 % 2 * WARP_SAMPLES; }

  // Two 16x8 right operands, side by side.
  DEVICE void load_operands(u32 (&fragment)[4], int step, int sample) const {
    const int lane = threadIdx.x % 32;
    load_matrices(fragment, &shared.box[warp_top() / 8 + 2 * step + lane / 8 % 2]
                                       [sample + lane / 16 * 8 + lane % 8]);
  }
};

// How values become halves. Those beyond `limit` from the centre get passes of their own, with
// their own scale, so that a hot pixel costs the others none of their digits.
struct Encoding {
  float centre, limit, scale;
  bool far, remainders;

  DEVICE float scaled(float value) const {
    value -= centre;
    if (!PRECISE) return value;
    return (fabsf(value) > limit) == far ? value * scale : 0.0f;
  }
  DEVICE u32 operator()(float first, float second) const {
    first = scaled(first), second = scaled(second);
    const u32 halves = pack_halves(first, second);
    return PRECISE && remainders ? pack_remainders(first, second, halves) : halves;
  }
};

struct Box { int first_step, steps, first_sample, samples; };

DEVICE void load_box(const Block& block, Samples source, Box box, const Encoding& encode) {
  Shared& shared = block.shared;
  __syncthreads();
  if (threadIdx.x < BOX_ROWS)
    shared.row_starts[threadIdx.x] = block.row_start(16 * box.first_step + threadIdx.x);
  __syncthreads();
  if (threadIdx.x < box.samples) {
    const int place = block.place_in_row(box.first_sample + threadIdx.x);
#pragma unroll 1
    for (int top = 0; top < Block::rows_for(box.steps); top += 16) {
      float values[16];
#pragma unroll
      for (int row = 0; row < 16; ++row) values[row] = block.fetch(source, shared.row_starts[top + row], place);
#pragma unroll
      for (int row = 0; row < 16; row += 8) {
        const float* v = values + row;
        shared.box[(top + row) / 8][threadIdx.x] =
            make_uint4(encode(v[0], v[1]), encode(v[2], v[3]), encode(v[4], v[5]), encode(v[6], v[7]));
      }
    }
  }
  __syncthreads();
}

// Tensor cores truncate their sums, so the small parts go first, before the sums have grown.
DEVICE void multiply_columns(Sums& sums, const Block& block, Box box, int first_column, int columns) {
#pragma unroll 1
  for (int part = PARTS - 1; part >= 0; --part)
#pragma unroll 1
    for (int step = 0; step < box.steps; ++step)
#pragma unroll 2
      for (int column = 0; column < columns; ++column) {
        const int index = (first_column + column) * block.steps() + box.first_step + step;
        u32 band[4], samples[4];
        load_fragment(band, block.stencil.down + 32 * (2 * index + part));
#pragma unroll
        for (int group = 0; group < GROUPS; group += 2) {
          block.load_operands(samples, step, block.warp_left() + 8 * group + column * block.images.channels);
          mma_16x8x16(sums[group], band, samples[0], samples[1]);
          mma_16x8x16(sums[group + 1], band, samples[2], samples[3]);
        }
      }
}

// Adds `operand`, which is 16 rows of 16 samples, to every group that the band across carries it to.
DEVICE void spread_across(Sums& sums, const u32 (&operand)[4], const u32* blocks) {
#pragma unroll
  for (int group = 0; group < GROUPS; ++group)
    mma_16x8x16(sums[group], operand, __ldg(blocks - 64 * group), __ldg(blocks - 64 * (group - 1)));
}

DEVICE void multiply_separably(Sums& sums, const Block& block, Box box) {
  const int left = block.warp_left() - box.first_sample;
  const int end = min(left + WARP_SAMPLES + block.reach(), box.samples);
#pragma unroll 1
  for (int sample = max(left, 0); sample < end; sample += 16) {
    float columns[2][4] = {};
#pragma unroll
    for (int step = 0; step < BOX_STEPS; ++step) {
      if (step >= box.steps) break;
      u32 band[4], samples[4];
      block.load_operands(samples, step, sample);
#pragma unroll
      for (int part = 0; part < PARTS; ++part) {
        load_fragment(band, block.stencil.down + 32 * (2 * (box.first_step + step) + part));
        mma_16x8x16(columns[0], band, samples[0], samples[1]);
        mma_16x8x16(columns[1], band, samples[2], samples[3]);
      }
    }
    u32 halves[4], remainders[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float first = columns[i / 2][i % 2 * 2] * (1 / BAND_SUM);
      const float second = columns[i / 2][i % 2 * 2 + 1] * (1 / BAND_SUM);
      halves[i] = pack_halves(first, second);
      remainders[i] = pack_remainders(first, second, halves[i]);
    }
    const u32* blocks = block.stencil.across + 64 * (GROUPS + (sample - left) / 8) + threadIdx.x % 32;
    spread_across(sums, halves, blocks);
    if (PRECISE) spread_across(sums, remainders, blocks), spread_across(sums, halves, blocks + 32);
  }
}

// Adds the convolution of the values as `encode` gives them. If PRECISE, its scale is undone.
DEVICE void add_pass(Sums& totals, const Block& block, const Encoding& encode) {
  const int channels = block.images.channels;
  const int box_columns = (BOX_SAMPLES - TILE_SAMPLES) / channels + 1;
  const int end = SEPARABLE ? Block::samples_for(block.reach()) : block.stencil.columns;
#pragma unroll 1
  for (int first_step = 0; first_step < block.steps(); first_step += BOX_STEPS)
#pragma unroll 1
    for (int first = 0; first < end; first += SEPARABLE ? BOX_SAMPLES : box_columns) {
      const int steps = min(block.steps() - first_step, BOX_STEPS), columns = min(end - first, box_columns);
      const Box box = SEPARABLE ? Box{first_step, steps, first, min(end - first, BOX_SAMPLES)}
                                : Box{first_step, steps, first * channels, TILE_SAMPLES + (columns - 1) * channels};
      if (PRECISE)
        with_source(block.images, [&](Samples source) { load_box(block, source, box, encode); });
      else
        load_box(block, {block.images.source, true}, box, encode);

      Sums fresh = {};
      Sums& sums = PRECISE ? fresh : totals;
      if (SEPARABLE)
        multiply_separably(sums, block, box);
      else
        multiply_columns(sums, block, box, first, columns);
      if (!PRECISE) continue;
      const float unscale = fast_reciprocal(encode.scale);
#pragma unroll
      for (int i = 0; i < 4 * GROUPS; ++i)
        totals[i / 4][i % 4] += sums[i / 4][i % 4] * block.stencil.unscale * unscale;
    }
}

// The least and the greatest of the values that the block will load.
DEVICE float2 find_range(const Block& block) {
  float least = 3e38f, most = -3e38f;
  with_source(block.images, [&](Samples source) {
#pragma unroll 1
    for (int sample = threadIdx.x; sample < Block::samples_for(block.reach()); sample += THREADS) {
      const int place = block.place_in_row(sample);
#pragma unroll 1
      for (int top = 0; top < Block::rows_for(block.steps()); top += 4) {
        int starts[4];
#pragma unroll
        for (int row = 0; row < 4; ++row) starts[row] = block.row_start(top + row);
#pragma unroll
        for (int row = 0; row < 4; ++row) {
          const float value = block.fetch(source, starts[row], place);
          least = fminf(least, value), most = fmaxf(most, value);
        }
      }
    }
  });
#pragma unroll
  for (int mask = 16; mask; mask /= 2) {
    least = fminf(least, __shfl_xor_sync(~0u, least, mask));
    most = fmaxf(most, __shfl_xor_sync(~0u, most, mask));
  }
  if (threadIdx.x % 32 == 0) block.shared.ranges[threadIdx.x / 32] = make_float2(least, most);
  __syncthreads();
  for (const float2 range : block.shared.ranges) least = fminf(least, range.x), most = fmaxf(most, range.y);
  return make_float2(least, most);
}

// The power of two that brings `magnitude` just under 2^14.
DEVICE float scale_for(float magnitude) {
  return __uint_as_float((267 - max(__float_as_uint(magnitude) >> 23, 27u)) << 23);
}

// Adds the convolution of the values less a centre, and returns that centre.
DEVICE float convolve(Sums& totals, const Block& block) {
  if (!PRECISE) {
    add_pass(totals, block, {128.0f});
    return 128.0f;
  }
  const float2 range = find_range(block);
  const float centre = fminf(fmaxf(block.stencil.middle, range.x), range.y);
  const float farthest = fmaxf(range.y - centre, centre - range.x);
  const float limit = fminf(farthest, NEAR_EXTENTS * block.stencil.extent);
#pragma unroll 1
  for (int pass = 0; pass < (farthest > limit ? 4 : 2); ++pass) {
    const bool far = pass >= 2;
    add_pass(totals, block, {centre, limit, scale_for(far ? farthest : limit), far, pass % 2 == 0});
  }
  return centre;
}

// Through shared memory, so that a warp's stores are adjacent.
DEVICE void store_tile(const Sums& sums, const Block& block, float scale, float offset) {
  const Images& images = block.images;
  const int lane = threadIdx.x % 32, samples = images.width * images.channels;
  __syncthreads();
#pragma unroll
  for (int group = 0; group < GROUPS; ++group)
#pragma unroll
    for (int half = 0; half < 2; ++half)
      *(float2*)&block.shared.results[block.warp_top() + 8 * half + lane / 4]
                                     [block.warp_left() + 8 * group + lane % 4 * 2] =
          make_float2(sums[group][2 * half], sums[group][2 * half + 1]);
  __syncthreads();
  const int sample = threadIdx.x % TILE_SAMPLES, rows = min(images.height - block.corner.top, TILE_ROWS);
  if (block.corner.left + sample >= samples) return;
#pragma unroll 4
  for (int row = threadIdx.x / TILE_SAMPLES; row < rows; row += THREADS / TILE_SAMPLES)
    store_sample(images, (block.corner.top + row) * samples + block.corner.left + sample,
                 block.shared.results[row][sample] * scale + offset);
}

// sm_75 has shared memory for only one block, which may as well have the registers.
extern "C" __global__ void __launch_bounds__(THREADS, PRECISE || TURING ? 1 : 3)
stencil(const __grid_constant__ Images images, const __grid_constant__ Stencil weights) {
  const Block block = {images, weights, *(Shared*)dynamic_shared(),
                       corner_of_tile(blockIdx.x, TILE_ROWS, TILE_SAMPLES, images.width * images.channels)};
  Sums sums = {};
  const float centre = convolve(sums, block);
  store_tile(sums, block, PRECISE ? 1.0f : weights.unscale, centre * weights.total);
}
