#version 460
// Makes a network's input features. A thread makes one cell's, as a table of features says.
#extension GL_GOOGLE_include_directive : require
#include "encoding.glsl"

// Indexing a vector by a variable may move it from registers to memory.
#define PICK(four, i, Bool) mix(mix(four[0], four[1], Bool(i == 1)), mix(four[2], four[3], Bool(i == 3)), Bool(i > 1))
vec3 pick(mat4x3 four, uint i) { return PICK(four, i, bvec3); }
float pick(vec4 four, uint i) { return PICK(four, i, bool); }
uint pick(uvec4 four, uint i) { return PICK(four, i, bool); }

void main() {
  const uint cells = arguments.rows * arguments.columns, cell = BLOCK * THREADS + THREAD;
  if (cell >= cells) return;
  encoding = arguments.encoding.only;
  const uvec2 first = 2 * uvec2(cell % arguments.columns, cell / arguments.columns);
  const bool inside = first.x < encoding.width && first.y < encoding.height;

  // The image's levels are loaded together, so that no load waits for the table.
  uvec4 places;
  UNROLLED(corner, 4) places[corner] = place_of(first + uvec2(corner % 2, corner / 2));
  mat4x3 levels = load_pixels(places);
  float noise = 0.0;
  UNROLLED(corner, 4) {
    levels[corner] = in_spans(levels[corner]);
    float sigma = encoding.has_sigma_map != 0 ? encoding.sigma_map.at[places[corner]] : encoding.sigma;
    if (encoding.curved != 0) {
      const CurvePoint point = on_curve(levels[corner]);
      levels[corner] = point.level;
      sigma *= dot(encoding.curve_gain / point.root, vec3(1.0 / 3.0));
    }
    noise += 0.25 * sigma * encoding.inverse_span;
  }

  ROLLED(slice, arguments.slices) {
    vec4 values[2];
    UNROLLED(i, 8) {
      Feature feature = arguments.table.at[8 * slice + i];
      const uint corner = feature.corner, choice = feature.source == NOISE ? 3 : feature.channel;
      const vec4 choices = vec4(pick(levels, corner), noise);
      float value = pick(choices, choice);
      if (feature.source == GUIDE) value = Floats(feature.image).at[pick(places, corner) * feature.channels + feature.channel];
      values[i / 4][i % 4] = clamp(value, feature.least, feature.most) * feature.gain + feature.bias;
    }
    arguments.features.at[slice * cells + cell] = inside ? pack_halves(values[0], values[1]) : uvec4(0);
  }
}
