// The rays of keypoints, bit for bit as in ray_table.py.

// In host memory; see _HEADER in rays.py.
struct Header {
  int count, is_incomplete;
};

// One thread turns one keypoint into its ray. The square is clamped to the table. `keypoints` and
// `rays` are in host memory, and have a place for each thread of the grid.
extern "C" __global__ void look_up_rays(Header* header, const float2* keypoints,
                                        const float2* table, int columns, int rows, float scale,
                                        float origin, float* rays) {
  __shared__ float found[THREADS * 3];
  __shared__ int count;
  const int thread = threadIdx.x, first = blockIdx.x * THREADS;
  const float2 keypoint = keypoints[first + thread];
  if (thread == 0) count = header->count;
  const float x = fminf(fmaxf(keypoint.x * scale + origin, 0), columns - 1);
  const float y = fminf(fmaxf(keypoint.y * scale + origin, 0), rows - 1);
  const float across = x - floorf(x), down = y - floorf(y);
  const float2* factors = table + ((int)y * columns + (int)x) * 10;
  for (int axis = 0; axis < 2; ++axis) {
    const auto term = [&](int index) { return axis ? factors[index].y : factors[index].x; };
    const float constant = term(0) + (term(4) + (term(7) + term(9) * across) * across) * across;
    const float linear = term(1) + (term(5) + term(8) * across) * across;
    const float square = term(2) + term(6) * across;
    found[3 * thread + axis] = ((term(3) * down + square) * down + linear) * down + constant;
  }
  found[3 * thread + 2] = 1;
  __syncthreads();
  if (first + thread < count && isnan(found[3 * thread])) header->is_incomplete = 1;
  // Neighbours' writes cross the bus together.
  for (int i = thread; i < 3 * min(count - first, THREADS); i += THREADS)
    rays[3 * first + i] = found[i];
}
