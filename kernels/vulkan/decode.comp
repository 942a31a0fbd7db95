#version 460
// Turns a network's last features into its result. A thread makes a column of four pixels, so that
// neighbouring threads read and write neighbouring bytes.
#extension GL_GOOGLE_include_directive : require
#include "encoding.glsl"

layout(buffer_reference, buffer_reference_align = 8) readonly buffer Pairs { uvec2 at[]; };

const uint DITHER_ROW_STEP = 2447445414u, DITHER_COLUMN_STEP = 3242174889u;

// Of the pixel and the one below it. A channel's four corners are two adjacent words.
mat2x3 load_outputs(uvec2 pixel) {
  const uint cell = min(pixel.y / 2, arguments.rows - 1) * arguments.columns + pixel.x / 2;
  mat2x3 outputs;
  UNROLLED(c, 3) {
    const uint channel = min(c, encoding.output_channels - 1);
    const uvec2 words = Pairs(arguments.features).at[2 * (channel / 2 * arguments.rows * arguments.columns + cell) + channel % 2];
    const vec4 corners = unpack_halves(words >> pixel.x % 2 * 16);
    outputs[0][c] = corners[0], outputs[1][c] = corners[2];
  }
  return outputs * encoding.output_scale;
}

vec3 corrected(vec3 values, vec3 corrections) {
  if (encoding.varied == 0) return values;
  if (encoding.coloured == 0) corrections = vec3((corrections.r + corrections.g + corrections.b) * (1.0 / 3.0));
  vec3 levels = in_spans(values);
  if (encoding.curved != 0) {
    // This is sinh(a + d) - sinh(a), in a form that does not cancel when a is large.
    const CurvePoint point = on_curve(levels);
    const vec3 grown = exp(corrections * encoding.inverse_curve_gain), shrunk = 1.0 / grown;
    corrections = point.spans * (0.5 * (grown + shrunk) - 1.0) + point.root * 0.5 * (grown - shrunk);
    levels = point.level;
  }
  const vec3 result =
      clamp(values + corrections * encoding.span, min(values, encoding.floor), max(values, encoding.ceiling));
  const bvec3 in_range = equal(levels, clamp(levels, encoding.least, encoding.most));
  return mix(values, values + encoding.blend * (result - values), in_range);
}

vec3 values_at(vec3 levels) {
  return encoding.low + encoding.span * (encoding.curved != 0 ? sinh(levels * encoding.inverse_curve_gain) : levels);
}

void store_pixel(uvec2 pixel, vec3 source, vec3 outputs) {
  const bool residual = encoding.residual != 0;
  vec3 values = residual ? corrected(source, outputs) : values_at(outputs + encoding.output_offset);
  if (encoding.dithered != 0) {
    const uint phase = (encoding.top + pixel.y) * DITHER_ROW_STEP + (encoding.left + pixel.x) * DITHER_COLUMN_STEP;
    values = floor(values + clamp(float(phase) / 4294967296.0, 0.05, 0.95));
  }
  const uint channels = residual ? encoding.channels : encoding.output_channels;
  UNROLLED(c, 3) if (c < channels) store_sample(encoding.target, encoding.target_is_bytes != 0, place_of(pixel) * channels + c, values[c]);
}

void main() {
  encoding = arguments.encoding.only;
  const uint index = BLOCK * THREADS + THREAD;
  const uvec2 top = uvec2(index % encoding.width, index / encoding.width * 4);
  if (top.y >= encoding.height) return;
  // All loads come before any store: the compiler may not reorder them, as they can overlap.
  const mat2x3 outputs[2] = {load_outputs(top), load_outputs(top + uvec2(0, 2))};
  uvec4 places;
  UNROLLED(row, 4) places[row] = place_of(top + uvec2(0, row));
  const mat4x3 sources = load_pixels(places);
  UNROLLED(row, 4) if (top.y + row < encoding.height) store_pixel(top + uvec2(0, row), sources[row], outputs[row / 2][row % 2]);
}
