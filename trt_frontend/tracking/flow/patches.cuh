// Aligns one patch, as method.py describes it: the twin of patches.py. One warp does that, and all
// its lanes decide alike. Sums that do not wait for each other are taken together.
#pragma once
#include "geometry/algebra.cuh"
#include "tracking/flow/pyramid.cuh"
#include "tracking/flow/records.cuh"

constexpr int HALF = WINDOW / 2, AREA = WINDOW * WINDOW, FRAMED = WINDOW + 2;
constexpr int EACH = (AREA + 31) / 32;  // of a window's pixels, for one lane
#define UPRIGHT make_float4(1, 0, 0, 1)

__device__ inline float warp_sum(float value) {
  for (int lane = 16; lane; lane /= 2) value += __shfl_xor_sync(~0u, value, lane);
  return value;
}

// Any position is safe, NaN too: it is clamped into the image first.
__device__ inline float sample(Plane plane, float2 centre, float4 warp, int right, int below) {
  float u = fminf(fmaxf(centre.x + warp.x * right + warp.y * below, 0), plane.width - 1);
  float v = fminf(fmaxf(centre.y + warp.z * right + warp.w * below, 0), plane.height - 1);
  int x = u, y = v, across = x + 1 < plane.width, down = y + 1 < plane.height ? plane.width : 0;
  const u8* pixel = plane.pixels + y * plane.width + x;
  float a = pixel[0], b = pixel[across], c = pixel[down], d = pixel[down + across];
  float upper = fmaf(b - a, u - x, a), lower = fmaf(d - c, u - x, c);
  return fmaf(lower - upper, v - y, upper);
}

// A square of values, spread over the lanes. Those past its end are zero.
template <int SIDE>
struct Square {
  static constexpr int SIZE = SIDE * SIDE, OWN = (SIZE + 31) / 32;
  float values[OWN];

  __device__ static int index(int k) { return threadIdx.x + 32 * k; }
  __device__ static int right(int k) { return index(k) % SIDE - SIDE / 2; }
  __device__ static int below(int k) { return index(k) % SIZE / SIDE - SIDE / 2; }

  __device__ void read(Plane plane, float2 centre, float4 warp) {
#pragma unroll
    for (int k = 0; k < OWN; k++)
      values[k] = index(k) < SIZE ? sample(plane, centre, warp, right(k), below(k)) : 0;
  }

  __device__ float dot(const Square& other) const {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < OWN; k++) sum = fmaf(values[k], other.values[k], sum);
    return warp_sum(sum);
  }

  __device__ float mean() const {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < OWN; k++) sum += values[k];
    return warp_sum(sum) * (1.f / SIZE);
  }

  __device__ void subtract(float value) {
#pragma unroll
    for (int k = 0; k < OWN; k++) values[k] -= index(k) < SIZE ? value : 0;
  }

  __device__ void subtract_mean() { subtract(mean()); }

  // One over the norm that `centre` would give. The values should be near zero.
  __device__ float inverse_norm(float mean) const {
    return rsqrtf(fmaxf(dot(*this) - mean * mean * SIZE, 1));
  }

  // Subtracts the mean, and returns the norm of what is left, which is at least 1.
  __device__ float centre() {
    subtract_mean();
    return sqrtf(fmaxf(dot(*this), 1));
  }
};
using Window = Square<WINDOW>;

// Reads a window with Scharr's gradients.
__device__ void differentiate(Plane plane, float2 centre, float4 warp, Window& window, Window& dx,
                              Window& dy) {
  __shared__ float framed[FRAMED][FRAMED];
  __syncwarp();
  for (int i = threadIdx.x; i < FRAMED * FRAMED; i += 32)
    framed[i / FRAMED][i % FRAMED] =
        sample(plane, centre, warp, i % FRAMED - HALF - 1, i / FRAMED - HALF - 1);
  __syncwarp();
#pragma unroll
  for (int k = 0; k < EACH; k++) {
    int x = Window::right(k) + HALF, y = Window::below(k) + HALF;
    const float *above = &framed[y][x], *level = &framed[y + 1][x], *below = &framed[y + 2][x];
    float inside = Window::index(k) < AREA;
    float falling = below[2] - above[0], rising = above[2] - below[0];
    window.values[k] = inside * level[1];
    dx.values[k] = inside / 32 * (3 * (falling + rising) + 10 * (level[2] - level[0]));
    dy.values[k] = inside / 32 * (3 * (falling - rising) + 10 * (below[1] - above[1]));
  }
}

__device__ inline Plane level_of(const Pyramid& pyramid, int level) {
  return Plane(pyramid.pixels, pyramid.levels[level]);
}

// Lucas-Kanade. Takes `found` from a guess to a match, and returns its correlation, or -1.
__device__ float attempt(const Pyramid& source, const Pyramid& target, float2 point, float4 warp,
                         int levels, float2& found) {
  float correlation = -1;
  found.x /= 1 << levels, found.y /= 1 << levels;
  for (int level = levels - 1; level >= 0; level--) {
    found.x *= 2, found.y *= 2, correlation = -1;
    Plane image = level_of(target, level);
    Window patch, dx, dy, seen;
    float2 scaled = {point.x / (1 << level), point.y / (1 << level)};
    differentiate(level_of(source, level), scaled, warp, patch, dx, dy);
    float xx = dx.dot(dx), xy = dx.dot(dy), yy = dy.dot(dy), inverse = 1 / (xx * yy - xy * xy);
    if (xx + yy - sqrtf((xx - yy) * (xx - yy) + 4 * xy * xy) < float(2 * MIN_EIGENVALUE * AREA))
      continue;
    float norm = patch.centre(), own_x = patch.dot(dx), own_y = patch.dot(dy);
    float inverse_norm = 1 / norm;
    dx.subtract_mean(), dy.subtract_mean();
    for (int count = 0; count < MAX_STEPS; count++) {
      if (!(found.x > -HALF && found.x < image.width + HALF && found.y > -HALF &&
            found.y < image.height + HALF))
        return -1;
      seen.read(image, found, UPRIGHT);
      seen.subtract(128);
      float alike = seen.dot(patch), along_x = seen.dot(dx), along_y = seen.dot(dy);
      float scale = seen.inverse_norm(seen.mean()), gain = norm * scale;
      correlation = alike * scale * inverse_norm;
      float ex = gain * along_x - own_x, ey = gain * along_y - own_y;
      float2 step = {(xy * ey - yy * ex) * inverse, (xy * ex - xx * ey) * inverse};
      found.x += step.x, found.y += step.y;
      if (step.x * step.x + step.y * step.y <= float(SETTLED_PX * SETTLED_PX)) break;
    }
  }
  return correlation;
}

// Fits the source to the target's window at `found`, and corrects that. Returns as `attempt`.
__device__ float align_back(Plane source, Plane target, float2 point, float4& warp, float2& found,
                            float3& spread) {
  Window window, slopes[6], seen;
  differentiate(target, found, UPRIGHT, window, slopes[0], slopes[1]);
#pragma unroll
  for (int k = 0; k < EACH; k++)
#pragma unroll
    for (int i = 0; i < 4; i++)
      slopes[2 + i].values[k] =
          slopes[i / 2].values[k] * (i % 2 ? Window::below(k) : Window::right(k));
  float norm = window.centre(), hessian[6][6], step[6], change[6] = {}, correlation = -1;
  float stiffness = float(WARP_STIFFNESS) * norm * norm, inverse_norm = 1 / norm, own[6];
#pragma unroll
  for (int i = 0; i < 6; i++) {
    slopes[i].subtract_mean();
    own[i] = slopes[i].dot(window);
#pragma unroll
    for (int j = 0; j <= i; j++) hessian[i][j] = slopes[i].dot(slopes[j]);
    hessian[i][i] += i > 1 ? stiffness : 0;
  }
  if (!factorise(hessian)) return -1;
  float2 at = point;
  for (int count = 0; count < MAX_STEPS; count++) {
    seen.read(source, at, warp);
    seen.subtract(__shfl_sync(~0u, seen.values[AREA / 64], AREA / 2 % 32));  // the middle pixel
#pragma unroll
    for (int i = 0; i < 6; i++) step[i] = seen.dot(slopes[i]);
    float alike = seen.dot(window), scale = seen.inverse_norm(seen.mean()), bend = 0;
    correlation = fminf(alike * scale * inverse_norm, 1);
#pragma unroll
    for (int i = 0; i < 6; i++) step[i] = own[i] - norm * scale * step[i] - stiffness * change[i];
    substitute(hessian, step);
#pragma unroll
    for (int i = 2; i < 6; i++) change[i] += step[i], bend += step[i] * step[i];
    at.x += warp.x * step[0] + warp.y * step[1], at.y += warp.z * step[0] + warp.w * step[1];
    warp = make_float4(warp.x + warp.x * step[2] + warp.y * step[4],
                       warp.y + warp.x * step[3] + warp.y * step[5],
                       warp.z + warp.z * step[2] + warp.w * step[4],
                       warp.w + warp.z * step[3] + warp.w * step[5]);
    if (step[0] * step[0] + step[1] * step[1] + bend * HALF <= float(SETTLED_PX * SETTLED_PX))
      break;
  }
  float variance = 2 * (1 - correlation) * norm * norm / AREA;
  float first[6] = {variance}, second[6] = {0, variance};
  substitute(hessian, first), substitute(hessian, second);
  spread = make_float3(first[0], second[0], second[1]);
  float u = at.x - point.x, v = at.y - point.y, area = warp.x * warp.w - warp.y * warp.z;
  float2 off = {(warp.w * u - warp.y * v) / area, (warp.x * v - warp.z * u) / area};
  found.x -= off.x, found.y -= off.y;
  bool returns = area > 0 && off.x * off.x + off.y * off.y <= float(MAX_RETURN_PX * MAX_RETURN_PX);
  return returns ? correlation : -1;
}

__device__ __noinline__ Found find(const Pyramid* source, const Pyramid* target, float2 point,
                                   float4 warp, float2 likely, float2 rough) {
  float2 found = LOST;
  float3 spread = {};
  float best = -1;
  for (int is_rough = 0; is_rough < 2; is_rough++) {
    float2 guess = is_rough ? rough : likely;
    if (!source || best >= float(SURE_CORRELATION) || !isfinite(guess.x)) continue;
    float correlation =
        attempt(*source, *target, point, warp, is_rough ? LEVELS : FINE_LEVELS, guess);
    if (correlation > best) found = guess, best = correlation;
  }
  Plane plain = level_of(*target, LEVELS);
  if (best > 0) best = align_back(level_of(*source, LEVELS), plain, point, warp, found, spread);
  bool good = best >= float(MIN_CORRELATION) && found.x >= BORDER_PX && found.y >= BORDER_PX &&
              found.x <= plain.width - 1 - BORDER_PX && found.y <= plain.height - 1 - BORDER_PX;
  return {good ? found : LOST, {warp.x, warp.y, warp.z, warp.w}, good ? best : -1, spread};
}
