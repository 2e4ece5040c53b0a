// Grey conversion and CLAHE, bit for bit as in grey.py.
#include "backend/cuda/image.cuh"

// One thread converts one pixel. It reads the source and writes `grey` only inside width x height.
extern "C" __global__ void to_grey(const ImageView* source, u8* grey, int width, int height) {
  const auto [x, y] = thread_pixel();
  if (x >= width || y >= height) return;
  const ImageView image = *source;
  int value = image.at(x, y);
  if (image.channels >= 3)
    value = (value * 3735 + image.at(x, y, 1) * 19235 + image.at(x, y, 2) * 9798 + (1 << 14)) >> 15;
  grey[y * width + x] = value;
}

// The grid copies a dense grey image of `pixels` from pinned memory, 16 aligned bytes to a thread
// at a time. It also copies the `word_count` (at most one a thread) words that begin with the
// image's view. Blocks are few, since their reads of that view cross the bus one after another.
extern "C" __global__ void fetch_grey(const u32* host_words, u32* words, int word_count, u8* grey,
                                      int pixels) {
  __shared__ __align__(8) u32 address[2];
  if (threadIdx.x < (blockIdx.x ? 2 : word_count)) {
    const u32 word = host_words[threadIdx.x];
    if (threadIdx.x < 2) address[threadIdx.x] = word;
    if (blockIdx.x == 0) words[threadIdx.x] = word;
  }
  __syncthreads();
  const u8* source = *(const u8**)address;
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  copy_across_bus((uint4*)grey, (const uint4*)source, pixels / 16);
  if (const int i = pixels / 16 * 16 + thread; i < pixels) grey[i] = source[i];
}

// As `fetch_grey`, while the host is still copying the image; see bands.py. Each row of blocks
// takes one band, once its mark is set. Blocks that wait in vain set the mark after the last
// band's.
extern "C" __global__ void fetch_bands(const u32* host_words, u32* words, int word_count, u8* grey,
                                       int pixels, int band_bytes, u8* marks) {
  __shared__ __align__(8) u32 address[2];
  const bool is_first = blockIdx.x == 0 && blockIdx.y == 0;
  if (threadIdx.x < (is_first ? word_count : 2)) {
    const u32 word = host_words[threadIdx.x];
    if (threadIdx.x < 2) address[threadIdx.x] = word;
    if (is_first) words[threadIdx.x] = word;
  }
  if (threadIdx.x == 0) {
    const u8* mark = marks + blockIdx.y * MARK_BYTES;
    const long long start = clock64();
    u32 is_set;
    do asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(is_set) : "l"(mark) : "memory");
    while (!is_set && clock64() - start < PATIENCE_CYCLES);
    if (!is_set) marks[gridDim.y * MARK_BYTES] = 1;
  }
  __syncthreads();
  const u8* source = *(const u8**)address;
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, first = blockIdx.y * band_bytes;
  const int end = min(first + band_bytes, pixels);
  const int step = gridDim.x * blockDim.x;
  for (int i = first / 16 + thread; i < end / 16; i += 2 * step) {  // with two loads in flight
    const int other = i + step < end / 16 ? i + step : -1;
    uint4 early = ((const uint4*)source)[i], late;
    if (other >= 0) late = ((const uint4*)source)[other];
    ((uint4*)grey)[i] = early;
    if (other >= 0) ((uint4*)grey)[other] = late;
  }
  if (const int i = end / 16 * 16 + thread; i < end) grey[i] = source[i];
}

// One block makes one tile's table, and one of its 256 threads one entry. Tiles overhang the image,
// so reads are reflected into it. `tables` holds TILES x TILES x 256 bytes.
extern "C" __global__ void clahe_tables(const u8* grey, int width, int height, int2 tile,
                                        const int* bin_limit, u8* tables) {
  __shared__ int counts[256];
  __shared__ int excess;
  const int bin = threadIdx.x, area = tile.x * tile.y;
  counts[bin] = 0;
  if (bin == 0) excess = 0;
  __syncthreads();
  for (int i = bin; i < area; i += 256) {
    const int x = reflect(blockIdx.x * tile.x + i % tile.x, width);
    const int y = reflect(blockIdx.y * tile.y + i / tile.x, height);
    atomicAdd(&counts[grey[y * width + x]], 1);
  }
  __syncthreads();
  const int kept = min(counts[bin], *bin_limit);
  atomicAdd(&excess, counts[bin] - kept);
  __syncthreads();
  const int rest = excess % 256, step = rest ? 256 / rest : 1;
  counts[bin] = kept + excess / 256 + (bin % step == 0 && bin / step < rest);
  __syncthreads();
  int sum = 0;
  for (int i = 0; i <= bin; ++i) sum += counts[i];
  tables[(blockIdx.y * TILES + blockIdx.x) * 256 + bin] = __float2int_rn(sum * (255.f / area));
}

// One thread rewrites one pixel in place from the four nearest tables, whose indices are clamped.
extern "C" __global__ void clahe_apply(u8* grey, int width, int height, int2 tile,
                                       const u8* tables) {
  const auto [x, y] = thread_pixel();
  if (x >= width || y >= height) return;
  const float column = x * (1.f / tile.x) - 0.5f, row = y * (1.f / tile.y) - 0.5f;
  const int left = floorf(column), top = floorf(row), value = grey[y * width + x];
  const float across = column - left, down = row - top;
  const auto along_row = [&](int tile_row) {
    const u8* entries = tables + tile_row * TILES * 256 + value;
    return entries[max(left, 0) * 256] * (1 - across) +
           entries[min(left + 1, TILES - 1) * 256] * across;
  };
  grey[y * width + x] = __float2int_rn(along_row(max(top, 0)) * (1 - down) +
                                       along_row(min(top + 1, TILES - 1)) * down);
}
