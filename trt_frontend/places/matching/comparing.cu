// Compares two frames: the twin of `shortlists`, `mutual_nearest` and `move_together`.
#include "backend/cuda/image.cuh"

struct Side {
  const u64 (*codes)[4];
  const signed char* exact;
  const float2* pixels;
  long long count;
};

struct Job {  // _JOB in cuda.py
  Side first, second;
  long long exact_length;
  double other_corner_px, same_px, reach_px;
  int* matches;  // for each of the first frame's rows, as are the next two
  float* ratios;
  bool* agrees;
  u64* claims;  // for each of the second's: the inverted distance and number of the nearest row
  int2* listed;
  int* match_count;
};

// A thread lists, for one row, the nearest among every LANESth of the second frame's.
extern "C" __global__ void list_nearest(const Job* __restrict__ job) {
  const Side first = job->first, second = job->second;
  const int lanes = min(second.count, (long long)LANES), length = job->exact_length;
  for (int n = blockIdx.x * blockDim.x + threadIdx.x; n < first.count * lanes;
       n += gridDim.x * blockDim.x) {
    const int i = n / lanes;
    const u64 a = first.codes[i][0], b = first.codes[i][1], c = first.codes[i][2],
              d = first.codes[i][3];
    u32 nearest = ~0u;
#pragma unroll 4
    for (int j = n % lanes; j < second.count; j += lanes) {
      const u64* code = second.codes[j];
      const u32 bits = __popcll(a ^ code[0]) + __popcll(b ^ code[1]) + __popcll(c ^ code[2]) +
                       __popcll(d ^ code[3]);
      nearest = min(nearest, bits << 16 | j);
    }
    const int j = nearest & 0xffff;
    int distance = length ? 0 : nearest >> 16;
    for (int k = 0; k < length; k++) {
      const int step = first.exact[i * length + k] - second.exact[j * length + k];
      distance += step * step;
    }
    job->listed[n] = make_int2(j, distance);
    atomicMax(job->claims + j, ~(u64(distance) << 16 | i));
  }
}

extern "C" __global__ void match_mutually(const Job* __restrict__ job) {
  const int lanes = min(job->second.count, (long long)LANES);
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < job->first.count;
       i += gridDim.x * blockDim.x) {
    const int2* listed = job->listed + i * lanes;
    int2 best = listed[0];
    for (int lane = 1; lane < lanes; lane++)
      if (listed[lane].y < best.y) best = listed[lane];
    const bool is_mutual = (~job->claims[best.x] & 0xffff) == i;
    job->matches[i] = is_mutual ? best.x : -1;
    if (!is_mutual) continue;
    int other = FAR;
    for (int lane = 0; lane < lanes; lane++) {
      const float2 a = job->second.pixels[listed[lane].x], b = job->second.pixels[best.x];
      const float squared = (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y);
      if (squared > job->other_corner_px * job->other_corner_px) other = min(other, listed[lane].y);
    }
    const double ratio = (best.y + 1.) / (other + 1.);
    job->ratios[i] = job->exact_length ? sqrt(ratio) : ratio;
    atomicAdd(job->match_count, 1);
  }
}

// A warp takes one match. It lists the ways to its first NEIGHBOURS neighbours in both frames.
extern "C" __global__ void __launch_bounds__(32) move_together(const Job* __restrict__ job) {
  __shared__ float4 ways[NEIGHBOURS];
  const int count = job->first.count, lane = threadIdx.x;
  const float outer = job->reach_px * job->reach_px / max(*job->match_count, 1);
  const float inner = job->same_px * job->same_px, zoom = MOST_ZOOM * MOST_ZOOM;
  const auto pixels_of = [&](int i) {
    const float2 a = job->first.pixels[i], b = job->second.pixels[max(job->matches[i], 0)];
    return make_float4(a.x, a.y, b.x, b.y);
  };
  for (int i = blockIdx.x; i < count; i += gridDim.x) {
    if (job->matches[i] < 0) continue;
    const float4 own = pixels_of(i);
    int near = 0;
    __syncwarp();
#pragma unroll 4
    for (int j = lane; j - lane < count; j += 32) {
      const float4 other = pixels_of(min(j, count - 1));
      const float4 way = {other.x - own.x, other.y - own.y, other.z - own.z, other.w - own.w};
      const float a = way.x * way.x + way.y * way.y, b = way.z * way.z + way.w * way.w;
      const bool is_near = j < count && job->matches[j] >= 0 && fminf(a, b) > inner &&
                           fmaxf(a, b) < fminf(outer, zoom * fminf(a, b));
      const u32 found = __ballot_sync(~0u, is_near);
      const int place = near + __popc(found & (1u << lane) - 1);
      if (is_near && place < NEIGHBOURS) ways[place] = way;
      near = min(near + __popc(found), NEIGHBOURS);
    }
    __syncwarp();
    int support = 0;
    if (const int guess = lane * (1 + near / MOST_HYPOTHESES); guess < near) {
      const auto [x, y, u, v] = ways[guess];
      const float cosine = (u * x + v * y) / (x * x + y * y),
                  sine = (v * x - u * y) / (x * x + y * y);
      for (int j = 0; j < near && support < SUPPORT; j++) {
        const float4 way = ways[j];
        const float across = way.z - cosine * way.x + sine * way.y,
                    down = way.w - sine * way.x - cosine * way.y;
        support +=
            across * across + down * down <
            float(SLACK_PX * SLACK_PX) + float(SLACK * SLACK) * (way.z * way.z + way.w * way.w);
      }
    }
    if (__any_sync(~0u, support >= SUPPORT) && !lane) job->agrees[i] = true;
  }
}
