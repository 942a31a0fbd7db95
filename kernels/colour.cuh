// The opponent colour space of denoise/graph/patches.py.
#pragma once
#include <images.cuh>

// The matrix is orthonormal, so its transpose leads back.
DEVICE float opponent(int plane, int channel) {
  if (plane == 0) return 0.57735027f;
  if (plane == 1) return 0.70710678f * (1 - channel);
  return channel == 1 ? -0.81649658f : 0.40824829f;
}
