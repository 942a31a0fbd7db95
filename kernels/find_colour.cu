// Sets a flag if any pixel of a three-channel image has unequal channels.
//
// Defined by denoise/backends/cuda/patches.py:
//   THREADS, THREAD_PIXELS
#include <images.cuh>

extern "C" __global__ void __launch_bounds__(THREADS)
find_colour(const __grid_constant__ Images images, u32* coloured) {
  // In a colour picture the first blocks settle it.
  if (*coloured) return;
  const int first = blockIdx.x * THREADS * THREAD_PIXELS + threadIdx.x;
  bool unequal = false;
  with_source(images, [&](Samples source) {
#pragma unroll 8
    for (int i = 0; i < THREAD_PIXELS; ++i) {
      const int pixel = 3 * min(first + i * THREADS, images.height * images.width - 1);
      unequal |= (source[pixel] != source[pixel + 1]) | (source[pixel + 1] != source[pixel + 2]);
    }
  });
  if (unequal) *coloured = 1;
}
