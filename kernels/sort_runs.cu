// Takes an image's sample and sorts it in runs, one to a block. merge_runs.cu finishes the sort.
// Missing samples, and the places beyond the sample's end, count as infinite.
//
// Defined by denoise/backends/cuda/normalisation.py:
//   PATCHES, RUN
#include <mask.cuh>
#include <sample.cuh>
#include <sort_keys.cuh>

// The sample has every `step`th of the patches' rows and columns.
struct Sampling {
  int rows, columns, step;
  float nodata;  // NaN if there is none
};

DEVICE int place_in_image(int index, int length) { return patch_start(index / PATCH, length) + index % PATCH; }

extern "C" __global__ void __launch_bounds__(RUN / 2)
sort_runs(const __grid_constant__ Extent extent, const __grid_constant__ Strided values,
          const __grid_constant__ Strided alpha, const __grid_constant__ Sampling sampling, u32* runs) {
  __shared__ u32 keys[RUN];
#pragma unroll
  for (int half = 0; half < RUN; half += RUN / 2) {
    const int sample = blockIdx.x * RUN + half + threadIdx.x, pixel = sample / extent.channels;
    u32 key = INFINITE_KEY;
    if (pixel < sampling.rows * sampling.columns) {
      const int y = place_in_image(pixel / sampling.columns * sampling.step, extent.height);
      const int x = place_in_image(pixel % sampling.columns * sampling.step, extent.width);
      const float value = values.load_float(y, x, sample % extent.channels);
      if (value - value == 0 && value != sampling.nodata && !is_transparent(alpha, y, x)) key = key_of(value);
    }
    keys[half + threadIdx.x] = key;
  }
  __syncthreads();

  // A bitonic sort, in which each thread orders one pair at each step.
#pragma unroll
  for (u32 size = 2; size <= RUN; size *= 2) {
#pragma unroll
    for (u32 gap = size / 2; gap; gap /= 2) {
      const u32 low = 2 * threadIdx.x - threadIdx.x % gap;
      const u32 first = keys[low], second = keys[low + gap];
      if ((first > second) == !(low & size)) keys[low] = second, keys[low + gap] = first;
      __syncthreads();
    }
  }
#pragma unroll
  for (int half = 0; half < RUN; half += RUN / 2) runs[blockIdx.x * RUN + half + threadIdx.x] = keys[half + threadIdx.x];
}
