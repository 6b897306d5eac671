#include "tools/nccl_peer.h"

#include "tools/application.h"

#include <dlfcn.h>
#include <mpi.h>

#include <array>

namespace collgpu::tools {

template <class... Arguments>
auto NcclPeer::find(const char* symbol) const -> int (*)(Arguments...) {
  void* address = dlsym(library_, symbol);
  if (address == nullptr) {
    throw std::runtime_error(std::string("NCCL lacks ") + symbol);
  }
  return reinterpret_cast<int (*)(Arguments...)>(address);
}

template <class... Arguments>
void NcclPeer::call(const char* symbol, Arguments... arguments) const {
  check(find<Arguments...>(symbol)(arguments...), symbol);
}

void NcclPeer::check(int result, const char* symbol) const {
  if (result != 0) {
    const auto describe =
        reinterpret_cast<const char* (*)(int)>(dlsym(library_, "ncclGetErrorString"));
    throw std::runtime_error(std::string(symbol) + " failed: " + describe(result));
  }
}

NcclPeer::NcclPeer() : library_(dlopen("libnccl.so.2", RTLD_NOW)) {
  if (library_ == nullptr) {
    throw std::runtime_error(std::string("--nccl needs NCCL on the library path: ") + dlerror());
  }
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::array<char, 128> unique_id{};
  if (rank == 0) {
    call("ncclGetUniqueId", &unique_id);
  }
  MPI_Bcast(unique_id.data(), unique_id.size(), MPI_BYTE, 0, MPI_COMM_WORLD);
  call("ncclCommInitRank", &comm_, ranks, unique_id, rank);
  allreduce_ = find<const void*, void*, size_t, int, int, void*, CUstream>("ncclAllReduce");
  COLLGPU_APP_CUDA(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
}

NcclPeer::~NcclPeer() {
  reinterpret_cast<int (*)(void*)>(dlsym(library_, "ncclCommDestroy"))(comm_);
  device::driver().cuStreamDestroy(stream_);
}

std::string NcclPeer::version() const {
  int code = 0;
  call("ncclGetVersion", &code);
  return "NCCL " + std::to_string(code / 10000) + '.' + std::to_string(code / 100 % 100) + '.' +
         std::to_string(code % 100);
}

void NcclPeer::allreduce(const void* send, void* receive, size_t count, int type, int op) {
  check(allreduce_(send, receive, count, type, op, comm_, stream_), "ncclAllReduce");
  COLLGPU_APP_CUDA(cuStreamSynchronize, stream_);
}

} // namespace collgpu::tools
