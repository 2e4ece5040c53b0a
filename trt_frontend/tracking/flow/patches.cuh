// Aligns one patch, as method.py describes it: the twin of patches.py. A block does that, and all
// its threads decide alike. Sums that do not wait for each other are taken together.
#pragma once
#include "geometry/algebra.cuh"
#include "geometry/sums.cuh"
#include "tracking/flow/pyramid.cuh"
#include "tracking/flow/records.cuh"

constexpr int HALF = WINDOW / 2, AREA = WINDOW * WINDOW, FRAMED = WINDOW + 2;
constexpr int EACH = (AREA + SEARCH_THREADS - 1) / SEARCH_THREADS;  // pixels, for one thread
#define UPRIGHT make_float4(1, 0, 0, 1)

// Any position is safe, NaN too: it is clamped into the image first.
__device__ inline float sample(Plane plane, float2 centre, float4 warp, float right, float below) {
  float u = fminf(fmaxf(fmaf(warp.x, right, fmaf(warp.y, below, centre.x)), 0), plane.width - 1);
  float v = fminf(fmaxf(fmaf(warp.z, right, fmaf(warp.w, below, centre.y)), 0), plane.height - 1);
  int x = u, y = v, across = x + 1 < plane.width, down = y + 1 < plane.height ? plane.width : 0;
  const u8* pixel = plane.pixels + (y * plane.width + x);
  float a = __ldg(pixel), b = __ldg(pixel + across);
  float c = __ldg(pixel + down), d = __ldg(pixel + down + across);
  float upper = fmaf(b - a, u - x, a), lower = fmaf(d - c, u - x, c);
  return fmaf(lower - upper, v - y, upper);
}

// A thread's share of a window's values. Those past its end are zero.
struct Window {
  float values[EACH];

  __device__ static int index(int k) { return threadIdx.x + SEARCH_THREADS * k; }
  __device__ static int right(int k) { return index(k) % WINDOW - HALF; }
  __device__ static int below(int k) { return index(k) % AREA / WINDOW - HALF; }

  __device__ void read(Plane plane, float2 centre, float4 warp, float less) {
#pragma unroll
    for (int k = 0; k < EACH; k++) {
      const float value = sample(plane, centre, warp, right(k), below(k)) - less;
      values[k] = index(k) < AREA ? value : 0;
    }
  }

  __device__ float dot(const Window& other) const {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < EACH; k++) sum = fmaf(values[k], other.values[k], sum);
    return sum;
  }

  __device__ float sum() const {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < EACH; k++) sum += values[k];
    return sum;
  }

  __device__ void subtract_mean(float sum) {
#pragma unroll
    for (int k = 0; k < EACH; k++) values[k] -= index(k) < AREA ? sum * (1.f / AREA) : 0;
  }
};

// Of a window less its mean, from the sums of its values and of their squares. It is at least 1.
__device__ inline float squared_norm(float sum, float squares) {
  return fmaxf(fmaf(sum * (-1.f / AREA), sum, squares), 1);
}

// Reads a window, less its middle pixel, with Scharr's gradients.
__device__ void differentiate(Plane plane, float2 centre, float4 warp, Window& window, Window& dx,
                              Window& dy) {
  __shared__ float framed[FRAMED][FRAMED];  // whose last readers have since summed together
#pragma unroll
  for (int first = 0; first < FRAMED * FRAMED; first += SEARCH_THREADS) {
    const int i = first + threadIdx.x;
    const float value = sample(plane, centre, warp, i % FRAMED - HALF - 1, i / FRAMED - HALF - 1);
    if (i < FRAMED * FRAMED) framed[i / FRAMED][i % FRAMED] = value;
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < EACH; k++) {
    int x = Window::right(k) + HALF, y = Window::below(k) + HALF;
    const float *above = &framed[y][x], *level = &framed[y + 1][x], *below = &framed[y + 2][x];
    float inside = Window::index(k) < AREA;
    float falling = below[2] - above[0], rising = above[2] - below[0];
    window.values[k] = inside * (level[1] - framed[HALF + 1][HALF + 1]);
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
    seen.read(image, found, UPRIGHT, 128);
    float2 scaled = {point.x / (1 << level), point.y / (1 << level)};
    differentiate(level_of(source, level), scaled, warp, patch, dx, dy);
    float own[] = {dx.dot(dx),    dx.dot(dy), dy.dot(dy),  patch.dot(patch), patch.dot(dx),
                   patch.dot(dy), dx.sum(),   dy.sum(), patch.sum()};
    share_sums<SEARCH_THREADS>(own);
    const auto [xx, xy, yy, squares, with_x, with_y, sum_x, sum_y, sum] = own;
    if (xx + yy - sqrtf((xx - yy) * (xx - yy) + 4 * xy * xy) < float(2 * MIN_EIGENVALUE * AREA))
      continue;
    const float inverse = 1 / (xx * yy - xy * xy), norm = sqrtf(squared_norm(sum, squares));
    const float own_x = with_x - sum * sum_x / AREA, own_y = with_y - sum * sum_y / AREA;
    const float inverse_norm = 1 / norm;
    patch.subtract_mean(sum), dx.subtract_mean(sum_x), dy.subtract_mean(sum_y);
#pragma unroll 1
    for (int count = 1;; count++) {
      if (!(found.x > -HALF && found.x < image.width + HALF && found.y > -HALF &&
            found.y < image.height + HALF))
        return -1;
      float sums[] = {seen.dot(patch), seen.dot(dx), seen.dot(dy), seen.sum(), seen.dot(seen)};
      share_sums<SEARCH_THREADS>(sums);
      float scale = rsqrtf(squared_norm(sums[3], sums[4])), gain = norm * scale;
      correlation = sums[0] * scale * inverse_norm;
      float ex = fmaf(gain, sums[1], -own_x), ey = fmaf(gain, sums[2], -own_y);
      float2 step = {(xy * ey - yy * ex) * inverse, (xy * ex - xx * ey) * inverse};
      found.x += step.x, found.y += step.y;
      if (step.x * step.x + step.y * step.y <= float(SETTLED_PX * SETTLED_PX) || count == MAX_STEPS)
        break;
      seen.read(image, found, UPRIGHT, 128);
    }
  }
  return correlation;
}

// Fits the source to the target's window at `found`, and corrects that. Returns as `attempt`.
__device__ float align_back(Plane source, Plane target, float2 point, float4& warp, float2& found,
                            float3& spread) {
  Window slopes[7], seen;
  Window& window = slopes[6];
  const float middle = sample(source, point, UPRIGHT, 0, 0);  // keeps the squares small
  seen.read(source, point, warp, middle);
  differentiate(target, found, UPRIGHT, window, slopes[0], slopes[1]);
#pragma unroll
  for (int k = 0; k < EACH; k++)
#pragma unroll
    for (int i = 0; i < 4; i++)
      slopes[2 + i].values[k] =
          slopes[i / 2].values[k] * (i % 2 ? Window::below(k) : Window::right(k));
  float totals[7], products[28], hessian[6][6], change[6] = {}, correlation = -1;
#pragma unroll
  for (int i = 0; i < 7; i++) totals[i] = slopes[i].sum();
  share_sums<SEARCH_THREADS>(totals);
#pragma unroll
  for (int i = 0, at = 0; i < 7; i++) {
    slopes[i].subtract_mean(totals[i]);
#pragma unroll
    for (int j = 0; j <= i; j++) products[at++] = slopes[i].dot(slopes[j]);
  }
  share_sums<SEARCH_THREADS>(products);
  const float *own = products + 21, norm = sqrtf(fmaxf(own[6], 1));
  const float stiffness = float(WARP_STIFFNESS) * norm * norm, inverse_norm = 1 / norm;
#pragma unroll
  for (int i = 0, at = 0; i < 6; i++)
#pragma unroll
    for (int j = 0; j <= i; j++) hessian[i][j] = products[at++] + (i > 1 && i == j ? stiffness : 0);
  if (!factorise(hessian)) return -1;
  float2 at = point;
#pragma unroll 1
  for (int count = 1;; count++) {
    float sums[9], step[6], bend = 0;
#pragma unroll
    for (int i = 0; i < 7; i++) sums[i] = seen.dot(slopes[i]);
    sums[7] = seen.sum(), sums[8] = seen.dot(seen);
    share_sums<SEARCH_THREADS>(sums);
    const float scale = rsqrtf(squared_norm(sums[7], sums[8]));
    correlation = fminf(sums[6] * scale * inverse_norm, 1);
#pragma unroll
    for (int i = 0; i < 6; i++)
      step[i] = fmaf(-norm * scale, sums[i], own[i] - stiffness * change[i]);
    substitute(hessian, step);
#pragma unroll
    for (int i = 2; i < 6; i++) change[i] += step[i], bend += step[i] * step[i];
    at.x += warp.x * step[0] + warp.y * step[1], at.y += warp.z * step[0] + warp.w * step[1];
    warp = make_float4(warp.x + warp.x * step[2] + warp.y * step[4],
                       warp.y + warp.x * step[3] + warp.y * step[5],
                       warp.z + warp.z * step[2] + warp.w * step[4],
                       warp.w + warp.z * step[3] + warp.w * step[5]);
    const float moved = step[0] * step[0] + step[1] * step[1] + bend * HALF;
    if (moved <= float(SETTLED_PX * SETTLED_PX) || count == MAX_STEPS) break;
    seen.read(source, at, warp, middle);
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
  if (!source) return {found, {1, 0, 0, 1}, best, spread};
#pragma unroll 1
  for (int is_rough = 0; is_rough < 2; is_rough++) {
    float2 guess = is_rough ? rough : likely;
    if (best >= float(SURE_CORRELATION) || !isfinite(guess.x)) continue;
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
