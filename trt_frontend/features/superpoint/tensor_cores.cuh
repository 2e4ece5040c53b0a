// The matrix instructions of stem.cu and convolve.cu: float16 operands, float32 sums.
#pragma once
#include "backend/cuda/image.cuh"
#include "backend/cuda/tensor.cuh"

// The warp's 16x8 `sums` += 16x16 `a` times 16x8 `b`, in the fragments of PTX's mma.m16n8k16.
__device__ inline void multiply_add(float4& sums, uint4 a, uint2 b) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#else
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#endif
}

// Two `b` fragments. Each lane names one row of 16 bytes, in shared memory.
__device__ inline uint4 load_fragments(const uint4* row) {
  uint4 b;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(b.x), "=r"(b.y), "=r"(b.z), "=r"(b.w)
               : "r"((u32)__cvta_generic_to_shared(row))
               : "memory");
  return b;
}

__device__ inline u32 pair_of(float low, float high) {
  u32 pair;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
  float16 halves[2];
  store(halves, low), store(halves + 1, high);
  pair = halves[0].bits | (u32)halves[1].bits << 16;
#endif
  return pair;
}

// With a branch instead, the multiplications around the store could not be interleaved.
__device__ inline void store_if(bool wanted, u32* to, u32 value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u32 [%1], %2; }"
               :
               : "r"((u32)wanted), "l"(to), "r"(value));
}

__device__ inline float largest(float a, float b, float c, float d) {
  return fmaxf(fmaxf(a, b), fmaxf(c, d));
}

// The ReLU and the norm. A channel whose scale is negative has been negated, so that pooling can
// come first and still take the largest.
__device__ inline float rectify(float sum, float scale, float shift) {
  const float scaled = sum * fabsf(scale);
  return (scale < 0 ? fminf(scaled, 0) : fmaxf(scaled, 0)) + shift;
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HAS_WARPGROUPS

// Makes this thread's stores visible to `multiply_add_rows`. A barrier must follow.
__device__ inline void publish_shared() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Describes 16 rows of `b` fragments in shared memory. Steps count 16 bytes, and so does adding to
// the result: `term_step` leads to a fragment's later eight terms, `row_step` to the next fragment.
__device__ inline u64 describe_rows(const uint4* first, u64 term_step, u64 row_step) {
  return (u64)__cvta_generic_to_shared(first) / 16 % (1 << 14) | term_step << 16 | row_step << 32;
}

#define FOUR(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define ALL_SUMS                                                                            \
  FOUR(0), FOUR(1), FOUR(2), FOUR(3), FOUR(4), FOUR(5), FOUR(6), FOUR(7), FOUR(8), FOUR(9), \
      FOUR(10), FOUR(11), FOUR(12), FOUR(13), FOUR(14), FOUR(15)

__device__ inline void begin_rows(float4 (&sums)[16]) {
  asm volatile("wgmma.fence.sync.aligned;" : ALL_SUMS::"memory");
}

// `multiply_add` for 16 fragments at once, by four warps together, between these other two calls.
__device__ inline void multiply_add_rows(float4 (&sums)[16], uint4 a, u64 rows) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
      "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
      "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
      "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 0;"
      : ALL_SUMS
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(rows));
}

__device__ inline void finish_rows(float4 (&sums)[16]) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : ALL_SUMS::"memory");
}
#else
__device__ inline void publish_shared() {}
#endif
