// What the kernels that read a caller's array share: its working units, and its masked samples.
#pragma once
#include <strided.cuh>

// Each sample has a byte: one of these, or the step of fill_masked.cu that gave it a value.
constexpr u8 UNMASKED = 0, UNFILLED = 255;

struct Tally { u32 non_finite, any_masked; };

struct Units {
  double offset, gain, limit;
  double nodata;  // NaN if there is none

  DEVICE float working(double value) const { return (float)clip((value - offset) * gain, -limit, limit); }
  DEVICE bool is_missing(double value) const { return value - value != 0 || value == nodata; }
};

DEVICE bool is_transparent(const Strided& alpha, int y, int x) {
  return alpha.first && alpha.value_of(alpha.load(y, x, 0)) == 0;
}

// The sum over a 3x3 neighbourhood, in the order of denoise/graph/normalisation.py.
template <class Value> DEVICE float sum_around(const Extent& extent, int y, int x, Value value) {
  auto at = [&](int row, int column) {
    return (u32)row < (u32)extent.height && (u32)column < (u32)extent.width ? value(row, column) : 0.0f;
  };
  float sum = at(y, x - 1) + at(y, x + 1);
#pragma unroll 1
  for (int row = y - 1; row <= y + 1; row += 2) sum += at(row, x - 1) + at(row, x + 1) + at(row, x);
  return sum;
}

struct Masking {
  float middle, least, most, isolated_beyond, isolation;
  int top, bottom, left, right;  // the part of the tile whose NaN and infinities are counted

  DEVICE bool counts(int y, int x) const { return y >= top && y < bottom && x >= left && x < right; }
  DEVICE bool is_outlier(float sample) const { return sample < least || sample > most; }
  DEVICE bool is_far(float sample) const { return fabsf(sample - middle) > isolated_beyond; }

  // `distance` gives how far a pixel's sample lies from the middle, and 0 if it is missing.
  template <class Distance> DEVICE bool is_isolated(const Extent& extent, int y, int x, Distance distance) const {
    return distance(y, x) > sum_around(extent, y, x, distance) * (isolation / 8);
  }
};
