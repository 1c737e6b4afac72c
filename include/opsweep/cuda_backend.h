/* CUDA's memory for a backend in a shared library. C99 and C++; link the CUDA runtime.
 *
 *   static OpsweepBackend backend = {..., .open = opsweep_cuda_open, .run = run,
 *                                    .memory = &opsweep_cuda_memory};
 *
 * `run` then gets device pointers, and may launch on any stream without waiting.
 */
#ifndef OPSWEEP_CUDA_BACKEND_H
#define OPSWEEP_CUDA_BACKEND_H

#include <cuda_runtime_api.h>
#include <opsweep/backend.h>
#include <stdio.h>
#include <stdlib.h>

/* OPSWEEP_OK, or OPSWEEP_ERROR with CUDA's words in `message`. */
static inline int opsweep_cuda_check(cudaError_t status, char* message) {
  if (status == cudaSuccess) return OPSWEEP_OK;
  snprintf(message, OPSWEEP_MESSAGE_BYTES, "%s (%s)", cudaGetErrorString(status),
           cudaGetErrorName(status));
  (void)cudaGetLastError(); /* or the next case would find it */
  return OPSWEEP_ERROR;
}

static inline void* opsweep_cuda_allocate(size_t bytes) {
  void* data = NULL; /* NOLINT(modernize-use-nullptr) */
  if (cudaMalloc(&data, bytes) == cudaSuccess) return data;
  (void)cudaGetLastError();
  return NULL; /* NOLINT(modernize-use-nullptr) */
}

/* This fails only on a lost device, which the next call reports. */
static inline void opsweep_cuda_release(void* data) { (void)cudaFree(data); }

static inline int opsweep_cuda_synchronize(char* message) {
  return opsweep_cuda_check(cudaDeviceSynchronize(), message);
}

/* A copy from pageable memory returns before it has arrived, and not every stream waits for it. */
static inline int opsweep_cuda_to_device(void* device, const void* host, size_t bytes,
                                         char* message) {
  const cudaError_t status = cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice);
  return opsweep_cuda_check(status == cudaSuccess ? cudaDeviceSynchronize() : status, message);
}

static inline int opsweep_cuda_to_host(void* host, const void* device, size_t bytes,
                                       char* message) {
  return opsweep_cuda_check(cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost), message);
}

static inline int opsweep_cuda_copy(void* to, const void* from, size_t bytes, char* message) {
  return opsweep_cuda_check(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToDevice), message);
}

/* An event waits for one stream alone, so the device is drained before it is recorded. */
static inline int opsweep_cuda_lap(double* seconds, char* message) {
  static cudaEvent_t events[2];
  static int laps = 0;
  cudaEvent_t* const now = &events[laps % 2];
  float milliseconds = 0;
  cudaError_t status = cudaDeviceSynchronize();
  if (status == cudaSuccess && laps < 2) status = cudaEventCreate(now);
  if (status == cudaSuccess) status = cudaEventRecord(*now, cudaStreamLegacy);
  if (status == cudaSuccess) status = cudaEventSynchronize(*now);
  if (status == cudaSuccess && laps > 0) {
    status = cudaEventElapsedTime(&milliseconds, events[1 - laps % 2], *now);
  }
  ++laps;
  *seconds = milliseconds / 1e3;
  return opsweep_cuda_check(status, message);
}

static OpsweepMemory opsweep_cuda_memory = {
    {kDLCUDA, 0},         opsweep_cuda_allocate,    opsweep_cuda_release, opsweep_cuda_to_device,
    opsweep_cuda_to_host, opsweep_cuda_synchronize, opsweep_cuda_copy,    opsweep_cuda_lap};

/* Counts the GPUs, or says why there is none. */
static inline int opsweep_cuda_count(int* count, char* message) {
  int driver = 0;
  const cudaError_t status = cudaGetDeviceCount(count);
  if (status == cudaSuccess || cudaDriverGetVersion(&driver) != cudaSuccess) {
    return opsweep_cuda_check(status, message);
  }
  if (driver == 0) {
    snprintf(message, OPSWEEP_MESSAGE_BYTES, "no NVIDIA driver is installed");
  } else if (status == cudaErrorInsufficientDriver) {
    snprintf(message, OPSWEEP_MESSAGE_BYTES,
             "the NVIDIA driver is for CUDA %d.%d, but %d is needed", driver / 1000,
             driver % 1000 / 10, CUDART_VERSION / 1000);
  } else {
    opsweep_cuda_check(status, message);
  }
  return OPSWEEP_ERROR;
}

/* Reads the number of a GPU that exists; "" is GPU 0. */
static inline int opsweep_cuda_find(const char* device, int* found, char* message) {
  int count = 0;
  const long number = strtol(device, NULL, 10); /* NOLINT(modernize-use-nullptr) */
  if (device[strspn(device, "0123456789")] != '\0') {
    snprintf(message, OPSWEEP_MESSAGE_BYTES, "a GPU is named by its number, not '%s'", device);
    return OPSWEEP_ERROR;
  }
  if (opsweep_cuda_count(&count, message) != OPSWEEP_OK) return OPSWEEP_ERROR;
  if (number >= count) {
    snprintf(message, OPSWEEP_MESSAGE_BYTES, "there is no GPU %s; they count from 0 to %d", device,
             count - 1);
    return OPSWEEP_ERROR;
  }
  *found = (int)number;
  return OPSWEEP_OK;
}

/* Makes that GPU the current one. */
static inline int opsweep_cuda_open(const char* device, char* message) {
  int* const number = &opsweep_cuda_memory.device.device_id;
  if (opsweep_cuda_find(device, number, message) != OPSWEEP_OK) return OPSWEEP_ERROR;
  return opsweep_cuda_check(cudaSetDevice(*number), message);
}

#endif
