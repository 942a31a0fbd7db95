// Turns a render network's levels back into the render's samples, as UndoExposure defines it.
//
// Defined by denoise/backends/cuda/renders.py:
//   THREADS
#include <exposure.cuh>

struct Result {
  void* samples;
  int is_half;
  float blend, most, faint_light;
};

DEVICE bool is_black(const Strided& image, const u64 (&bits)[3]) {
  return float_of(image, bits[0]) == 0 && float_of(image, bits[1]) == 0 && float_of(image, bits[2]) == 0;
}

DEVICE bool is_black_around(const Extent& extent, const Strided& image, int y, int x) {
#pragma unroll 1
  for (int i = 0; i < 9; ++i) {
    const int row = clip(y + i / 3 - 1, 0, extent.height - 1), column = clip(x + i % 3 - 1, 0, extent.width - 1);
    u64 bits[3];
    image.load(row, column, extent.channels, bits);
    if (!is_black(image, bits)) return false;
  }
  return true;
}

extern "C" __global__ void __launch_bounds__(THREADS)
undo_exposure(const __grid_constant__ Extent extent, const float* levels, const __grid_constant__ Strided original,
              const __grid_constant__ Exposure exposure, const __grid_constant__ Result out) {
  const Measurements measured = *exposure.measured;
  for_each_pixel(extent, [&](u32 pixel, int y, int x) {
    u64 bits[3];
    float light[3];
    original.load(y, x, extent.channels, bits);
#pragma unroll
    for (int c = 0; c < 3; ++c) light[c] = levels[pixel * extent.channels + min(c, extent.channels - 1)];
#pragma unroll
    for (int c = 0; c < 3; ++c) light[c] = __fdividef(sinhf(exposure.steepness * light[c]), exposure.toe);
    // At few samples many pixels are black, but few of them stay faint and need a look at their neighbours.
    const bool is_faint = fminf(fminf(light[0], light[1]), light[2]) < out.faint_light;
    const bool is_background = is_faint && is_black(original, bits) && is_black_around(extent, original, y, x);
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      if (c == extent.channels) break;
      const float before = float_of(original, bits[c]);
      float after = measured.key * power(__fdividef(light[c], exposure.middle_gray), __fdividef(1.0f, exposure.gamma));
      const bool is_sun = light[c] > exposure.most_light / 2 && before > after;
      const bool is_glow = is_background && light[c] < out.faint_light;
      if (is_sun || is_glow || !measured.varied) after = before;
      after = clamp((1 - out.blend) * before + out.blend * after, -out.most, out.most);
      if (!is_finite(before)) after = before;
      const u32 place = pixel * extent.channels + c;
      if (out.is_half) ((unsigned short*)out.samples)[place] = pack_halves(after, 0.0f);
      else ((float*)out.samples)[place] = after;
    }
  });
}
