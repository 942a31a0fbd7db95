// Floats as unsigned integers in the same order, as sort_runs.cu and merge_runs.cu compare them.
#pragma once
#include <ptx.cuh>

constexpr u32 SIGN = 0x80000000, INFINITE_KEY = 0xFF800000;

DEVICE u32 key_of(float value) {
  const u32 bits = __float_as_uint(value);
  return bits & SIGN ? ~bits : bits | SIGN;
}

DEVICE float value_of(u32 key) { return __uint_as_float(key & SIGN ? key & ~SIGN : ~key); }
