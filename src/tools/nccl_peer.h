// NCCL's allreduce as a blocking call, to time beside MPI's.
#pragma once

#include "device/driver.h"

#include <memory>
#include <string>

namespace collgpu::tools {

/// Found at run time, as libnccl.so.2. Collective over MPI_COMM_WORLD; needs a current context.
class NcclPeer {
public:
  NcclPeer();
  ~NcclPeer();
  NcclPeer(const NcclPeer&) = delete;
  NcclPeer& operator=(const NcclPeer&) = delete;

  [[nodiscard]] std::string version() const;
  /// `type` and `op` are values of ncclDataType_t and ncclRedOp_t.
  void allreduce(const void* send, void* receive, size_t count, int type, int op);

private:
  template <class... Arguments> auto find(const char* symbol) const -> int (*)(Arguments...);
  template <class... Arguments> void call(const char* symbol, Arguments... arguments) const;
  void check(int result, const char* symbol) const;

  void* library_;
  void* comm_ = nullptr;
  CUstream stream_ = nullptr;
  int (*allreduce_)(const void*, void*, size_t, int, int, void*, CUstream) = nullptr;
};

} // namespace collgpu::tools
