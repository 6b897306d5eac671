// A call's arguments, for use after the call has returned.
#pragma once

#include "coll_gpu/reading.h"

#include <memory>

namespace collgpu::component {

/// The application may free its handles at once, and Fortran's bindings free the arrays.
class KeptCall {
public:
  KeptCall(const collgpu_call& call, const Reading& reading, MPI_Comm comm) : call_(call) {
    keep(comm);
    keep(call.with.op);
    keep(call_.send, reading.send_entries, send_);
    keep(call_.receive, reading.receive_entries, receive_);
  }
  KeptCall(const KeptCall&) = delete;
  KeptCall& operator=(const KeptCall&) = delete;

  [[nodiscard]] const collgpu_call& get() const { return call_; }

private:
  struct Arrays {
    std::vector<int> counts;
    std::vector<int> displacements;
    std::vector<MPI_Aint> wide_displacements;
    std::vector<MPI_Datatype> types;
  };

  void keep(void* handle) {
    collgpu_retain(handle);
    handles_.emplace_back(handle, collgpu_release);
  }

  void keep(collgpu_buffer& buffer, int entries, Arrays& arrays) {
    if (entries == 0) {
      return;
    }
    const auto copy = [&]<class T>(const T*& array, std::vector<T>& kept) {
      if (array != nullptr) {
        kept.assign(array, array + entries);
        array = kept.data();
      }
    };
    copy(buffer.counts, arrays.counts);
    copy(buffer.displacements, arrays.displacements);
    copy(buffer.wide_displacements, arrays.wide_displacements);
    copy(buffer.types, arrays.types);
    keep(buffer.type);
    for (MPI_Datatype type : arrays.types) {
      keep(type);
    }
  }

  collgpu_call call_;
  Arrays send_;
  Arrays receive_;
  std::vector<std::unique_ptr<void, void (*)(void*)>> handles_;
};

} // namespace collgpu::component
