// Where a network meets the picture: the prologue of its first layer and the epilogue of its last.
// denoise/backends/cpu/frame.py is the same arithmetic in NumPy.
#pragma once
#include <layer.cuh>

// Mirrored by FRAME in denoise/backends/cuda/arguments.py.
struct Frame {
  const void* source;      // [row][column][channel], bytes or floats
  void* target;
  const float* sigma_map;  // [row][column], or null
  u32* colour_seen;        // holds `run` once a pixel with unequal channels has been read
  u32 run;
  int height, width, channels;
  int source_is_bytes, target_is_bytes;
  int curved, sigma_known;
  float low, span, floor, ceiling;
  float sigma, blend, smoothing;
};

constexpr float CURVE_GAIN = 0.35f, LEAST_LEVEL = -1.0f, MOST_LEVEL = 4.0f;
constexpr float FEATURE_GAIN = 4.0f, SIGMA_GAIN = 8.0f;

// Loaded but not yet converted, so that nothing waits for the load until the value is needed.
struct RawPixel { u32 channels[3]; };

DEVICE RawPixel load_pixel(const Frame& frame, int y, int x) {
  const u32 first = (y * frame.width + x) * frame.channels, step = frame.channels == 3;
  RawPixel pixel;
#pragma unroll
  for (int c = 0; c < 3; ++c)
    pixel.channels[c] = frame.source_is_bytes ? __ldg((const u8*)frame.source + first + c * step)
                                              : __ldg((const u32*)frame.source + first + c * step);
  return pixel;
}

DEVICE float sample_value(const Frame& frame, u32 raw) {
  return frame.source_is_bytes ? (float)raw : __uint_as_float(raw);
}

// Capped, so that its square stays finite.
DEVICE float in_spans(const Frame& frame, float value) {
  return fminf(fmaxf(__fdividef(value - frame.low, frame.span), -1e9f), 1e9f);
}

DEVICE float level_of(const Frame& frame, float spans) {
  if (!frame.curved) return spans;
  return copysignf(CURVE_GAIN * __logf(fabsf(spans) + __fsqrt_rn(spans * spans + 1.0f)), spans);
}

struct InputCell { uint4 planes[2]; };

// The network's 16 input channels for one 2x2 cell of pixels.
DEVICE InputCell load_input_cell(const Frame& frame, int cell_y, int cell_x) {
  if (cell_y < 0 || cell_x < 0 || 2 * cell_y >= frame.height || 2 * cell_x >= frame.width) return {};
  RawPixel pixels[4];
  float sigmas[4];
#pragma unroll
  for (int p = 0; p < 4; ++p) {
    const int y = min(2 * cell_y + p / 2, frame.height - 1), x = min(2 * cell_x + p % 2, frame.width - 1);
    pixels[p] = load_pixel(frame, y, x);
    sigmas[p] = frame.sigma_map ? __ldg(frame.sigma_map + y * frame.width + x) : frame.sigma;
  }
  float features[3][4], sigma_sum = 0.0f;
  bool coloured = false;
#pragma unroll
  for (int p = 0; p < 4; ++p) {
    const u32 (&raw)[3] = pixels[p].channels;
    coloured |= raw[0] != raw[1] || raw[1] != raw[2];
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      const float spans = in_spans(frame, sample_value(frame, raw[c]));
      const float level = fminf(fmaxf(level_of(frame, spans), LEAST_LEVEL), MOST_LEVEL);
      features[c][p] = (level - 0.5f) * FEATURE_GAIN;
      sigma_sum += frame.curved ? sigmas[p] * CURVE_GAIN * rsqrtf(spans * spans + 1.0f) : sigmas[p];
    }
  }
  // Reading first keeps millions of stores off one address.
  if (coloured && *frame.colour_seen != frame.run) *frame.colour_seen = frame.run;
  const float sigma = SIGMA_GAIN * fminf(__fdividef(sigma_sum, 12.0f * frame.span), 1.0f);
  const float (&red)[4] = features[0], (&green)[4] = features[1], (&blue)[4] = features[2];
  return {{make_uint4(pack_halves(red[0], red[1]), pack_halves(red[2], red[3]),
                      pack_halves(green[0], green[1]), pack_halves(green[2], green[3])),
           make_uint4(pack_halves(blue[0], blue[1]), pack_halves(blue[2], blue[3]),
                      pack_halves(1.0f, sigma), pack_halves((float)frame.sigma_known, frame.smoothing))}};
}

// Applies the network's correction, which is in levels, to a sample in the picture's own units.
DEVICE float corrected(const Frame& frame, float value, float correction) {
  const float spans = in_spans(frame, value), level = level_of(frame, spans);
  if (level < LEAST_LEVEL || level > MOST_LEVEL) return value;  // the network never saw it
  if (frame.curved) {
    // sinh(a + d) - sinh(a), in a form that does not cancel when a is large.
    const float grown = __expf(correction * (1.0f / CURVE_GAIN)), shrunk = __fdividef(1.0f, grown);
    correction = spans * (0.5f * (grown + shrunk) - 1.0f) +
                 __fsqrt_rn(spans * spans + 1.0f) * 0.5f * (grown - shrunk);
  }
  const float result = fminf(fmaxf(value + correction * frame.span, fminf(value, frame.floor)),
                             fmaxf(value, frame.ceiling));
  return value + frame.blend * (result - value);
}

// The last layer's 16 columns are ordered so that each thread holds one pixel of the cell.
struct PixelEpilogue {
  typedef RawPixel Addend;

  const Frame& frame;
  int quarter;
  bool gray;

  DEVICE PixelEpilogue(const Frame& frame, int quarter)
      : frame(frame), quarter(quarter), gray(*frame.colour_seen != frame.run) {}

  DEVICE Addend fetch(int cell_y, int cell_x) const {
    return load_pixel(frame, min(2 * cell_y + quarter / 2, frame.height - 1),
                      min(2 * cell_x + quarter % 2, frame.width - 1));
  }

  DEVICE void finish(int cell_y, int cell_x, const float2 (&sums)[2], const Addend& pixel) const {
    const int y = 2 * cell_y + quarter / 2, x = 2 * cell_x + quarter % 2;
    if (y >= frame.height || x >= frame.width) return;
    const float colours[3] = {sums[0].x, sums[0].y, sums[1].x};
    const float mean = (colours[0] + colours[1] + colours[2]) * (1.0f / 3.0f);
    const u32 first = (y * frame.width + x) * frame.channels;
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      if (c >= frame.channels) break;
      const float value = corrected(frame, sample_value(frame, pixel.channels[c]),
                                    (gray ? mean : colours[c]) * (1.0f / FEATURE_GAIN));
      if (frame.target_is_bytes)
        ((u8*)frame.target)[first + c] = __float2int_rn(fminf(fmaxf(value, 0.0f), 255.0f));
      else
        ((float*)frame.target)[first + c] = value;
    }
  }
};

#if WRITES_PIXELS
typedef PixelEpilogue Epilogue;
DEVICE Epilogue make_epilogue(const Layer&, const Frame& frame, int, int quarter) {
  return Epilogue(frame, quarter);
}
#else
typedef FeatureEpilogue<TILE_COLUMNS> Epilogue;
DEVICE Epilogue make_epilogue(const Layer& layer, const Frame&, int column_tile, int quarter) {
  return {layer, column_tile * TILE_COLUMNS / 8, quarter};
}
#endif
