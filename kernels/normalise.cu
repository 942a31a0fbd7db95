// Turns a tile of any type into float32 in working units, and marks the samples that are masked.
// Normalise in denoise/graph/normalisation.py defines it.
//
// Defined by denoise/backends/cuda/normalisation.py:
//   THREADS
#include <mask.cuh>

extern "C" __global__ void __launch_bounds__(THREADS, 4)
normalise(const __grid_constant__ Extent extent, const __grid_constant__ Strided values,
          const __grid_constant__ Strided alpha, const __grid_constant__ Units units,
          const __grid_constant__ Masking rules, float* working, u8* mask, Tally* tally) {
  u32 non_finite = 0;
  bool any_masked = false;
  for_each_pixel(extent, [&](u32 pixel, int y, int x) {
    u64 bits[3];
    values.load(y, x, extent.channels, bits);
    const bool clear = is_transparent(alpha, y, x);
    const bool counted = rules.counts(y, x);
    float samples[3];
    u32 masked = 0, far = 0;  // a bit for each channel
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      if (c == extent.channels) break;
      const double value = values.value_of(bits[c]);
      samples[c] = units.working(value);
      non_finite += counted && units.is_missing(value) && value != units.nodata;
      masked |= (clear || units.is_missing(value) || rules.is_outlier(samples[c])) << c;
      far |= rules.is_far(samples[c]) << c;
    }
    far &= ~masked;
#pragma unroll 1
    for (int c = 0; far >> c; ++c) {
      if (!(far >> c & 1)) continue;
      auto distance = [&](int row, int column) {
        const double value = values.value_of(values.load(row, column, c));
        const bool missing = units.is_missing(value) || is_transparent(alpha, row, column);
        return missing ? 0.0f : fabsf(units.working(value) - rules.middle);
      };
      masked |= rules.is_isolated(extent, y, x, distance) << c;
    }
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      if (c == extent.channels) break;
      working[pixel * extent.channels + c] = masked >> c & 1 ? rules.middle : samples[c];
      mask[pixel * extent.channels + c] = masked >> c & 1 ? UNFILLED : UNMASKED;
    }
    any_masked |= masked != 0;
  });
  if (non_finite) atomicAdd(&tally->non_finite, non_finite);
  if (any_masked) tally->any_masked = 1;
}
