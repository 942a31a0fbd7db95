// The median of a square window, by a network of minima and maxima in registers.
//
// A thread makes a few samples of one column, so neighbouring windows share their sorted rows. Once
// a window's columns are sorted too, its rows still are, and most places have too many others
// surely below or above them to hold the median: 3 candidates of 9 remain, or 13 of 25. The
// compiler drops every comparison that leads to none of them.
//
// Defined by denoise/backends/cuda/windows.py:
//   SIZE                   the window's side
//   DOUBLES                whether source and target are both float64
//   THREADS, TILE_ROWS     a block makes TILE_ROWS rows of THREADS samples
#include <images.cuh>

#if DOUBLES
typedef double Value;
#else
typedef float Value;
#endif

constexpr int HALO = SIZE / 2, BOX_ROWS = TILE_ROWS + 2 * HALO;
constexpr int HALF = SIZE * SIZE / 2 + 1, CANDIDATES = SIZE == 3 ? 3 : 13;
static_assert(SIZE == 3 || SIZE == 5, "the candidates are counted for these sizes only");

DEVICE void order(Value& low, Value& high) {
  const Value least = min(low, high);
  high = max(low, high);
  low = least;
}

DEVICE void sort(Value (&v)[3]) { order(v[0], v[1]), order(v[1], v[2]), order(v[0], v[1]); }

DEVICE void sort(Value (&v)[5]) {
  order(v[0], v[3]), order(v[1], v[4]), order(v[0], v[2]), order(v[1], v[3]), order(v[0], v[1]);
  order(v[2], v[4]), order(v[1], v[2]), order(v[3], v[4]), order(v[2], v[3]);
}

// Of just over half the values, neither the least nor the greatest is the median: both make way for
// the next value, until one is left.
DEVICE Value median_of(Value (&values)[CANDIDATES]) {
#pragma unroll
  for (int first = 0; first < CANDIDATES - 1; first += 2) {
    const int last = CANDIDATES / 2 + 1 + first / 2;
#pragma unroll
    for (int i = first; i < last; i += 2) order(values[i], values[i + 1]);
#pragma unroll
    for (int i = first + 2; i <= last; i += 2) order(values[first], values[i]);
#pragma unroll
    for (int i = first + 3; i <= last; i += 2) order(values[i], values[first + 1]);
    if ((last - first) % 2 == 0) order(values[last], values[first + 1]);
  }
  return values[CANDIDATES - 1];
}

DEVICE Value window_median(const Value (&sorted_rows)[BOX_ROWS][SIZE], int top) {
  Value candidates[CANDIDATES];
  int count = 0;
#pragma unroll
  for (int x = 0; x < SIZE; ++x) {
    Value column[SIZE];
#pragma unroll
    for (int y = 0; y < SIZE; ++y) column[y] = sorted_rows[top + y][x];
    sort(column);
#pragma unroll
    for (int y = 0; y < SIZE; ++y)
      if ((x + 1) * (y + 1) <= HALF && (SIZE - x) * (SIZE - y) <= HALF) candidates[count++] = column[y];
  }
  return median_of(candidates);
}

template <class Source>
DEVICE void load_box(Value (&box)[BOX_ROWS][SIZE], Source source, const u32* row_starts, const u32* columns) {
#pragma unroll
  for (int row = 0; row < BOX_ROWS; ++row)
#pragma unroll
    for (int i = 0; i < SIZE; ++i) box[row][i] = source[row_starts[row] + columns[i]];
}

extern "C" __global__ void __launch_bounds__(THREADS)
median(const __grid_constant__ Images images, const Value threshold) {
  const int samples = images.width * images.channels;
  const Corner corner = corner_of_tile(blockIdx.x, TILE_ROWS, THREADS, samples);
  const int sample = corner.left + threadIdx.x, x = images.channels == 3 ? sample / 3 : sample;
  if (sample >= samples) return;

  u32 columns[SIZE], row_starts[BOX_ROWS];
#pragma unroll
  for (int i = 0; i < SIZE; ++i)
    columns[i] = sample + (index_within(x + i - HALO, images.width) - x) * images.channels;
#pragma unroll
  for (int row = 0; row < BOX_ROWS; ++row)
    row_starts[row] = index_within(corner.top + row - HALO, images.height) * samples;

  Value box[BOX_ROWS][SIZE], centres[BOX_ROWS];
#if DOUBLES
  load_box(box, (const double*)images.source, row_starts, columns);
#else
  with_source(images, [&](Samples source) { load_box(box, source, row_starts, columns); });
#endif
#pragma unroll
  for (int row = 0; row < BOX_ROWS; ++row) centres[row] = box[row][HALO], sort(box[row]);

#pragma unroll
  for (int row = 0; row < TILE_ROWS; ++row) {
    const Value centre = centres[row + HALO], middle = window_median(box, row);
    const Value result = fabs(centre - middle) > threshold ? middle : centre;
    if (corner.top + row >= images.height) break;
#if DOUBLES
    ((double*)images.target)[row_starts[row + HALO] + sample] = result;
#else
    store_sample(images, row_starts[row + HALO] + sample, result);
#endif
  }
}
