// What encode.comp and decode.comp share. denoise/graph/encoding.py defines both operations.
#include "common.glsl"
#include "portable_halves.glsl"

struct Encoding {
  Bytes source, target;  // [row][column][channel], bytes or floats
  Floats sigma_map;      // [row][column]
  uint height, width, channels;
  int top, left;         // of this tile in the whole image
  uint source_is_bytes, target_is_bytes, has_sigma_map;
  uint coloured, varied, dithered;
  uint curved;
  float low, span, inverse_span, floor, ceiling, curve_gain, inverse_curve_gain;
  float sigma, blend, least, most;
  uint residual, output_channels;
  float output_scale, output_offset;
};

const uint NONE = 0, LEVEL = 1, GUIDE = 2, NOISE = 3;

struct Feature {
  Bytes image;
  uint source, channels, channel, corner;
  float least, most, gain, bias;
};

layout(buffer_reference, buffer_reference_align = 16) readonly buffer OneEncoding { Encoding only; };
layout(buffer_reference, buffer_reference_align = 8) readonly buffer Features { Feature at[]; };

layout(push_constant) uniform Arguments {
  uint first_block;
  OneEncoding encoding;
  Features table;
  Quads features;  // [slice][row][column]
  uint rows, columns, slices;
} arguments;

Encoding encoding;

// Beyond the picture, the nearest pixel of it.
uint place_of(uvec2 pixel) {
  return min(pixel.y, encoding.height - 1) * encoding.width + min(pixel.x, encoding.width - 1);
}

mat4x3 load_pixels(uvec4 places, bool bytes) {
  mat4x3 pixels;
  UNROLLED(i, 4) pixels[i] = load_channels(encoding.source, bytes, places[i] * encoding.channels, encoding.channels / 2);
  return pixels;
}

// Gray fills all three channels. There is one branch for all the loads, as a branch waits for its own.
mat4x3 load_pixels(uvec4 places) {
  return encoding.source_is_bytes != 0 ? load_pixels(places, true) : load_pixels(places, false);
}

vec3 in_spans(vec3 values) { return (values - encoding.low) * encoding.inverse_span; }

struct CurvePoint { vec3 spans, root, level; };  // root is the square root of spans^2 + 1

CurvePoint on_curve(vec3 uncapped) {
  const vec3 spans = clamp(uncapped, -1e9, 1e9), root = sqrt(spans * spans + 1.0);
  return CurvePoint(spans, root, sign(spans) * encoding.curve_gain * log(abs(spans) + root));
}
