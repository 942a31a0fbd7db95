// denormalise.cu for contiguous arrays, where the original has the target's type, the units are
// applied in float32, and there is no nodata and no dithering.
//
// Defined by denoise/backends/cuda/normalisation.py:
//   THREADS
#include <dense.cuh>
#include <mask.cuh>

struct Scaling { float inverse_gain, offset, least, most; };

// Rounds to the nearest. The value must be within the type's range.
template <class Word> DEVICE Word word_of(float value, int kind) {
  if (sizeof(Word) == 4) return __float_as_uint(value);
  return kind == 'f' ? pack_halves(value, 0.0f) : __float2int_rn(value);
}

template <class Word>
DEVICE void restore(const Extent& extent, const float* result, const u8* mask, const Strided& original,
                    const Scaling& scaling, void* target) {
  const Share share(extent);
  if (share.count <= 0) return;
  const Vector<float> samples = share.load<float>(result);
  const Vector<u8> marks = share.load<u8>(mask);
  Vector<Word> words;
#pragma unroll
  for (int i = 0; i < LANES; ++i) {
    const float value = samples.lanes[i] * scaling.inverse_gain + scaling.offset;
    words.lanes[i] = word_of<Word>(clip(value, scaling.least, scaling.most), original.kind);
  }
  static_assert(UNMASKED == 0, "one comparison tests all four marks");
  if (same_bits<u32>(marks)) {
    const Vector<Word> kept = share.load<Word>(original.first);
#pragma unroll
    for (int i = 0; i < LANES; ++i)
      if (marks.lanes[i] != UNMASKED) words.lanes[i] = kept.lanes[i];
  }
  share.store(target, words);
}

extern "C" __global__ void __launch_bounds__(THREADS)
denormalise_dense(const __grid_constant__ Extent extent, const float* result, const u8* mask,
                  const __grid_constant__ Strided original, const __grid_constant__ Scaling scaling, void* target) {
  if (original.bytes == 4) restore<u32>(extent, result, mask, original, scaling, target);
  else if (original.bytes == 2) restore<unsigned short>(extent, result, mask, original, scaling, target);
  else restore<u8>(extent, result, mask, original, scaling, target);
}
