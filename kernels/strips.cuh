// Shares a tensor out among thread blocks that each walk down strips of STEP columns.
#pragma once
#include <layer.cuh>

// The strips' pairs of rows are laid end to end and shared out evenly, so a thread block's share may
// span strips. A run is its part of one strip. Its last row may lie just below the tensor.
template <int STEP> struct StripRun {
  int next, end, strip_pairs;
  int top, left, pairs;

  DEVICE StripRun(const Layer& block) : strip_pairs((block.height + 1) / 2) {
    const u32 total = (block.width + STEP - 1) / STEP * strip_pairs;
    const u32 each = total / gridDim.x, spare = total % gridDim.x;
    next = blockIdx.x * each + min(blockIdx.x, spare);
    end = next + each + (blockIdx.x < spare);
  }

  DEVICE int rows() const { return 2 * pairs; }

  DEVICE bool advance() {
    const int first = (u32)next % strip_pairs;
    pairs = min(strip_pairs - first, end - next);
    top = 2 * first;
    left = (u32)next / strip_pairs * STEP;
    next += pairs;
    return pairs > 0;
  }
};
