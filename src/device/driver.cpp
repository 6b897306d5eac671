#include "device/driver.h"

#include <dlfcn.h>

#include <string>

namespace collgpu::device {
namespace {

void* library() {
  static void* const handle = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  return handle;
}

/// A driver that lacks a function must not fail the jobs that never need it.
template <class... Arguments> void load(CUresult (*&function)(Arguments...), const char* symbol) {
  function = reinterpret_cast<CUresult (*)(Arguments...)>(dlsym(library(), symbol));
  if (function == nullptr) {
    function = [](Arguments...) { return CUDA_ERROR_NOT_SUPPORTED; };
  }
}

Driver load_all() {
  Driver loaded;
  loaded.present = library() != nullptr;
  if (loaded.present) {
#define COLLGPU_LOAD(FUNCTION) load(loaded.FUNCTION, COLLGPU_SYMBOL(FUNCTION));
    COLLGPU_DRIVER_FUNCTIONS(COLLGPU_LOAD)
  }
  return loaded;
}

} // namespace

const Driver& driver() {
  static const Driver loaded = load_all();
  return loaded;
}

void* find_symbol(const char* symbol) {
  if (library() == nullptr) {
    throw std::runtime_error("there is no CUDA driver (libcuda.so.1) on this machine");
  }
  void* address = dlsym(library(), symbol);
  if (address == nullptr) {
    throw std::runtime_error(std::string("the CUDA driver is too old: it lacks ") + symbol);
  }
  return address;
}

void relax_stream_capture() {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (driver().present) {
    driver().cuThreadExchangeStreamCaptureMode(&mode);
  }
}

void fail(CUresult result, const char* function) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver().cuGetErrorName(result, &name);
  driver().cuGetErrorString(result, &meaning);
  throw std::runtime_error(std::string(function) + " failed with " +
                           (name != nullptr ? name : std::to_string(result)) + " (" +
                           (meaning != nullptr ? meaning : "unknown error") + ")");
}

} // namespace collgpu::device
