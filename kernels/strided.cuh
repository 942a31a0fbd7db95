// An array of any type and layout, as the caller has it.
#pragma once
#include <ptx.cuh>

template <class To, class From> DEVICE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct Strided {
  u8* first;
  i64 row, column, channel;  // in bytes
  int bytes;
  int kind;  // NumPy's letter: 'u', 'i' or 'f'

  DEVICE u8* at(int y, int x) const { return first + y * row + x * column; }

  // A pixel's bits. Gray fills all three, so that no load waits for another's branch.
  DEVICE void load(int y, int x, int channels, u64 (&bits)[3]) const {
    if (bytes == 4) load_words<u32>(at(y, x), channels, bits);
    else if (bytes == 2) load_words<unsigned short>(at(y, x), channels, bits);
    else if (bytes == 1) load_words<u8>(at(y, x), channels, bits);
    else load_words<u64>(at(y, x), channels, bits);
  }

  template <class Word> DEVICE void load_words(const u8* pixel, int channels, u64 (&bits)[3]) const {
#pragma unroll
    for (int c = 0; c < 3; ++c) bits[c] = *(const Word*)(pixel + min(c, channels - 1) * channel);
  }

  DEVICE u64 load(int y, int x, int c) const {
    const u8* place = at(y, x) + c * channel;
    if (bytes == 4) return *(const u32*)place;
    if (bytes == 2) return *(const unsigned short*)place;
    return bytes == 1 ? *place : *(const u64*)place;
  }

  DEVICE void store(int y, int x, int c, u64 bits) const {
    u8* place = at(y, x) + c * channel;
    if (bytes == 4) *(u32*)place = bits;
    else if (bytes == 2) *(unsigned short*)place = bits;
    else if (bytes == 1) *place = bits;
    else *(u64*)place = bits;
  }

  DEVICE double value_of(u64 bits) const {
    if (kind == 'u') return bits;
    if (kind == 'i') return (i64)(bits << (64 - 8 * bytes)) >> (64 - 8 * bytes);
    if (bytes == 8) return same_bits<double>(bits);
    return bytes == 4 ? __uint_as_float(bits) : unpack_halves(bits).x;
  }

  // For the types that float32 holds exactly. `Word` is as wide as a sample.
  template <class Word> DEVICE float float_of(u32 bits) const {
    constexpr int SPARE = 32 - 8 * sizeof(Word);
    if (sizeof(Word) == 4) return __uint_as_float(bits);
    if (kind == 'f') return unpack_halves(bits).x;
    return kind == 'i' ? (int)(bits << SPARE) >> SPARE : (int)bits;
  }

  DEVICE float load_float(int y, int x, int c) const {
    const u32 bits = load(y, x, c);
    return bytes == 4 ? float_of<u32>(bits) : bytes == 2 ? float_of<unsigned short>(bits) : float_of<u8>(bits);
  }

  // Rounds to the nearest. The value must be within the type's range.
  DEVICE u64 bits_of(double value) const {
    if (kind == 'u') return (u64)rint(value);
    if (kind == 'i') return (i64)rint(value);
    if (bytes == 8) return same_bits<u64>(value);
    return bytes == 4 ? __float_as_uint(value) : pack_halves(value, 0.0f);
  }
};

struct Extent { int height, width, channels; };

// The grid may be smaller than the image.
template <class Work> DEVICE void for_each_pixel(const Extent& extent, Work work) {
  const u32 pixels = extent.height * extent.width;
  for (u32 pixel = blockIdx.x * blockDim.x + threadIdx.x; pixel < pixels; pixel += gridDim.x * blockDim.x)
    work(pixel, int(pixel / extent.width), int(pixel % extent.width));
}

// Unlike fmin and fmax, it leaves NaN as it is.
template <class Real> DEVICE Real clip(Real value, Real least, Real most) {
  return value < least ? least : value > most ? most : value;
}
