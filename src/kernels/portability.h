// Lets nvcc and the host's compiler share source.
#pragma once

#ifdef __CUDACC__
#define COLLGPU_INLINE __host__ __device__ __forceinline__
#define COLLGPU_DEVICE __device__ __forceinline__
#define COLLGPU_UNROLL _Pragma("unroll")
#define COLLGPU_LOOP _Pragma("unroll 1")
#else
#define COLLGPU_INLINE inline __attribute__((always_inline))
#define COLLGPU_DEVICE inline
#define COLLGPU_UNROLL
#define COLLGPU_LOOP
#endif
