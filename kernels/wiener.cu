// The local adaptive Wiener filter.
//
// A thread makes one column of samples: the mean and variance of each row of its windows, and from
// those each window's. Both take two passes in fp32, as a mean of squares would cancel wherever the
// noise is small beside the signal; that is why this is no matrix product.
//
// Defined by denoise/backends/cuda/windows.py:
//   SIZE                   the window's side
//   THREADS, TILE_ROWS     a block makes TILE_ROWS rows of THREADS samples
#include <images.cuh>

constexpr int HALO = SIZE / 2, BOX_ROWS = TILE_ROWS + 2 * HALO;

struct __align__(8) Moments { float mean, variance; };
typedef Moments Rows[BOX_ROWS][THREADS];  // each thread reads only its own column
static_assert(sizeof(Rows) <= SHARED_BYTES, "the launch must provide every row");

DEVICE Moments moments_of(const float (&values)[SIZE]) {
  float excess = 0.0f, squares = 0.0f;
#pragma unroll
  for (int i = 0; i < SIZE; ++i) excess += values[i] - values[HALO];
  const float mean = values[HALO] + excess * (1.0f / SIZE);
#pragma unroll
  for (int i = 0; i < SIZE; ++i) squares += (values[i] - mean) * (values[i] - mean);
  return {mean, squares * (1.0f / SIZE)};
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
wiener(const __grid_constant__ Images images, const float noise_power) {
  Rows& rows = *(Rows*)dynamic_shared();
  const int samples = images.width * images.channels;
  const Corner corner = corner_of_tile(blockIdx.x, TILE_ROWS, THREADS, samples);
  const int sample = corner.left + threadIdx.x, x = images.channels == 3 ? sample / 3 : sample;
  if (sample >= samples) return;

  u32 columns[SIZE];
#pragma unroll
  for (int i = 0; i < SIZE; ++i)
    columns[i] = sample + (index_within(x + i - HALO, images.width) - x) * images.channels;

  with_source(images, [&](Samples source) {
    float values[SIZE];
#pragma unroll 2
    for (int row = 0; row < BOX_ROWS; ++row) {
      const u32 start = index_within(corner.top + row - HALO, images.height) * samples;
#pragma unroll
      for (int i = 0; i < SIZE; ++i) values[i] = source[start + columns[i]];
      rows[row][threadIdx.x] = moments_of(values);
    }
#pragma unroll 1
    for (int row = 0; row < min(TILE_ROWS, images.height - corner.top); ++row) {
      const int index = (corner.top + row) * samples + sample;
      const float centre = source[index];
      float within_rows = 0.0f;
#pragma unroll
      for (int i = 0; i < SIZE; ++i) {
        const Moments moments = rows[row + i][threadIdx.x];
        values[i] = moments.mean, within_rows += moments.variance;
      }
      const Moments window = moments_of(values);
      const float variance = fmaxf(window.variance + within_rows * (1.0f / SIZE), noise_power);
      store_sample(images, index,
                   centre - noise_power * fast_reciprocal(variance) * (centre - window.mean));
    }
  });
}
