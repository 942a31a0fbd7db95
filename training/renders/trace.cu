// A path tracer with next event estimation. A thread makes one pixel of one view of a scene.
//
// It writes several independent renders of each view, so that training can sum some of them for a
// noisy input and the rest for its target.
//
// Defined by training/renders/tracing.py:
//   SIDE, PHOTO_SIDE, LARGE_SHAPES, SMALL_SHAPES, MATERIALS, LIGHTS, SCENE_BYTES, VIEW_BYTES
#include "lights.cuh"
#include "materials.cuh"

struct Scene {
  Node large_nodes[LARGE_SHAPES], small_nodes[SMALL_SHAPES];
  Shape large[LARGE_SHAPES], small[SMALL_SHAPES];
  Material materials[MATERIALS];
  Light lights[LIGHTS];
  int light_count;
  int sun, sky;  // their numbers among the lights, or -1
  int sky_photo;
  Vector sky_colour;
  float sky_contrast;
};

struct View {
  int scene;
  u32 seed;
  Vector eye, ahead, right, down;  // the last three reach the plane in focus, and span it
  float aperture;
  float filter_width;  // how many pixels a pixel's box filter is widened by, into a tent
  int sampling, most_bounces;
  float brightest;        // a limit on each sample of indirect light, as many renderers offer
  float least_roughness;  // after a rough bounce, which softens the caustics
  float guide_roughness;  // the guides show what surfaces smoother than this reflect or refract
  float emitter_albedo;   // the share of an emitter's or the sky's radiance that is given as albedo
};

static_assert(sizeof(Scene) == SCENE_BYTES && sizeof(View) == VIEW_BYTES, "the host's layouts differ");

struct Sample { Vector colour, albedo, normal; };

struct Path {
  const Scene& scene;
  const View& view;
  const u32* photos;
  Sampler sampler;
  Ray ray = {};
  Vector throughput = splat(1);
  float density = 0;  // of the last bounce's direction
  int rough_bounces = 0;
  bool wants_guides = true;
  Sample result = {};

  // Light that has been scattered a few times meets only the large shapes, which is far quicker.
  DEVICE Hit intersect(const Ray& along, float limit, bool any, bool detailed) const {
    Hit hit = {limit, nullptr};
    traverse(scene.large_nodes, scene.large, LARGE_SHAPES, along, any, hit);
    if (detailed && !(any && hit.shape)) traverse(scene.small_nodes, scene.small, SMALL_SHAPES, along, any, hit);
    return hit;
  }

  DEVICE void leave_camera(int x, int y) {
    const Pair within = sampler.next(), wider = sampler.next(), lens = sampler.next();
    const float across = (x + within.u + view.filter_width * (wider.u - 0.5f)) / SIDE - 0.5f;
    const float downward = (y + within.v + view.filter_width * (wider.v - 0.5f)) / SIDE - 0.5f;
    const Vector disc = on_sphere(root(1 - lens.u), lens.v) * view.aperture;
    const Vector shift = unit(view.right) * disc.x + unit(view.down) * disc.y;
    ray = {view.eye + shift, unit(view.ahead + view.right * across + view.down * downward - shift)};
  }

  DEVICE void add(Vector radiance, bool is_indirect) {
    const Vector light = throughput * radiance;
    const float peak = largest(light);
    if (light.x + light.y + light.z < 1e9f)  // which NaN is not
      result.colour += is_indirect && peak > view.brightest ? light * (view.brightest / peak) : light;
  }

  // Adds light that the path ran into, less the share that sampling that light has counted.
  DEVICE void add_found(Vector radiance, int light) {
    if (light >= 0 && density > 0) {
      const float other = light_density(scene.lights[light], ray.origin, ray.direction) / scene.light_count;
      radiance = radiance * weight_against(density, other);
    }
    add(radiance, rough_bounces > 1 || rough_bounces && density == 0);
  }

  DEVICE void record_guides(Vector albedo, Vector normal) {
    if (wants_guides) result.albedo = throughput * albedo, result.normal = normal;
    wants_guides = false;
  }

  DEVICE Vector emitter_albedo(Vector radiance) const {
    return radiance * (view.emitter_albedo / fmaxf(largest(radiance) / 4, 1.0f));
  }

  DEVICE Vector sky_at(Vector direction) const {
    const Vector photo = look_up(photos, scene.sky_photo, {direction.x + 0.7f * direction.z, direction.y}).colour;
    return scene.sky_colour * mix(splat(1 + 0.5f * direction.y), photo * 3, scene.sky_contrast);
  }

  DEVICE void escape() {
    const Vector sky = sky_at(ray.direction);
    record_guides(emitter_albedo(sky), {});
    add_found(sky, scene.sky);
    if (scene.sun < 0) return;
    const Light& sun = scene.lights[scene.sun];
    const Vector aside = ray.direction - sun.centre;
    if (dot(aside, aside) < 2 * cone_depth(sun, {})) add_found(sun.radiance, scene.sun);
  }

  DEVICE Vector beside(const Surface& surface, Vector direction) const {
    return surface.point + surface.flat_normal * copysignf(NEAREST, dot(surface.flat_normal, direction));
  }

  DEVICE void sample_light(const Surface& surface, const Basis& basis, Vector outgoing, float choice, Pair random) {
    const Light& light = scene.lights[int(choice * scene.light_count)];
    const Vector origin = beside(surface, surface.flat_normal), direction = toward_light(light, origin, random);
    const Scattering found = evaluate(surface, outgoing, basis.to_local(direction));
    if (found.density == 0 || dot(direction, surface.flat_normal) <= 0) return;
    const float limit = light_distance(light, origin, direction) * 0.999f - 1e-3f;
    if (intersect({origin, direction}, limit, true, rough_bounces == 0).shape) return;
    const float own = light_density(light, origin, direction) / scene.light_count;
    const Vector radiance = light.kind == SKY ? sky_at(direction) : light.radiance;
    add(found.value * radiance * (weight_against(own, found.density) / own), rough_bounces > 0);
  }

  DEVICE void follow() {
    for (int bounce = 0;; ++bounce) {
      const Hit hit = intersect(ray, FARTHEST, false, rough_bounces < 2);
      if (!hit.shape) return escape();
      const Material& material = scene.materials[hit.shape->material];
      Surface surface = surface_at(ray, hit, material, photos, rough_bounces == 0);
      if (surface.kind == EMITTER) {
        record_guides(emitter_albedo(surface.colour), surface.normal);
        return add_found(surface.colour, hit.shape->light);
      }
      if (!(surface.kind >= METAL && surface.roughness < view.guide_roughness))
        record_guides(surface.colour * material.albedo_gain + splat(material.albedo_offset), surface.normal);
      if (rough_bounces >= view.most_bounces || bounce == 12) return;
      if (rough_bounces) surface.roughness = fmaxf(surface.roughness, view.least_roughness);

      const Basis basis(surface.normal);
      const Vector outgoing = basis.to_local(-ray.direction);
      const Pair choices = sampler.next(), on_light = sampler.next();
      if (!surface.is_specular()) sample_light(surface, basis, outgoing, choices.u, on_light);
      const Bounce next = scatter(surface, outgoing, choices.v, sampler.next());
      const Vector direction = unit(basis.to_world(next.incoming));
      if (surface.kind != GLASS && dot(direction, surface.flat_normal) <= 0) return;
      ray = {beside(surface, direction), direction};
      throughput = throughput * next.weight, density = next.density;
      rough_bounces += !surface.is_specular();

      // Russian roulette ends the faint paths.
      const float survival = rough_bounces < 3 ? largest(throughput) > 0 : fminf(largest(throughput), 0.95f);
      if (!(to_unit(hash(sampler.seed ^ sampler.index)) < survival)) return;
      throughput = throughput * (1 / survival);
    }
  }
};

// `renders` is [view][render][channel][row][column], with the channels in the order of Sample.
extern "C" __global__ void __launch_bounds__(64)
trace(const Scene* scenes, const View* views, const u32* photos, const int* counts, int render_count, float* renders) {
  // A block is a square of pixels, whose rays stay close to each other.
  const int x = blockIdx.x % (SIDE / 8) * 8 + threadIdx.x % 8, y = blockIdx.x / (SIDE / 8) * 8 + threadIdx.x / 8;
  const View& view = views[blockIdx.y];
  const u32 pixel = z_order(x, y);
  for (int render = 0; render < render_count; ++render) {
    const int count = counts[render];
    Sample sum = {};
    for (int number = 0; number < count; ++number) {
      Path path = {scenes[view.scene], view, photos, Sampler(view.sampling, hash(view.seed + render), pixel, number, count)};
      path.leave_camera(x, y);
      path.follow();
      sum.colour += path.result.colour, sum.albedo += path.result.albedo, sum.normal += path.result.normal;
    }
    const float values[] = {sum.colour.x, sum.colour.y, sum.colour.z, sum.albedo.x, sum.albedo.y,
                            sum.albedo.z, sum.normal.x, sum.normal.y, sum.normal.z};
    float* place = renders + ((size_t)blockIdx.y * render_count + render) * 9 * SIDE * SIDE + y * SIDE + x;
    for (float value : values) *place = value / count, place += SIDE * SIDE;
  }
}
