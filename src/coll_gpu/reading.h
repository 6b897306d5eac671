// What a call's arguments mean for this rank.
#pragma once

#include "coll_gpu/side_reader.h"

#include <string>

namespace collgpu::component {

/// As in the report: "allreduce", "iallreduce" or "allreduce_init".
std::string name_of(collgpu_kind kind, collgpu_form form);

/// This rank's place in a communicator.
struct Membership : collgpu_place {
  explicit Membership(MPI_Comm of) : collgpu_place(collgpu_place_in(of)), comm(of) {}

  MPI_Comm comm;
};

struct Reading {
  Reading(const collgpu_call& arguments, const Membership& membership, Detail detail);

  /// The same on every rank. Other calls are not counted towards votes.
  [[nodiscard]] bool suits_engine() const {
    return obstacle == nullptr && (call.shape.ragged || call.shape.bytes != 0);
  }
  /// As far as every rank knows it.
  [[nodiscard]] uint64_t common_bytes(int ranks) const {
    return call.shape.ragged ? 0 : call.shape.volume(ranks);
  }
  /// Where some counts are zero, Open MPI's nonblocking and persistent Alltoallv and Alltoallw give
  /// wrong data in place, or lose count of the calls. They need a copy to send from.
  [[nodiscard]] bool needs_copy_of_input(collgpu_form form) const;
  /// If the call is to go on to Open MPI.
  [[nodiscard]] bool needs_staging(collgpu_form form) const {
    return call.has_device_buffer() || needs_copy_of_input(form);
  }
  /// Gives `work` the call, with the padding of a pair type counted as data.
  template <class Work> auto with_padding(Work work) const {
    return gap_in(call.reduction.type).bytes != 0 ? work(padded()) : work(call);
  }

  collgpu_kind kind;
  engine::Call call;
  const char* obstacle = nullptr; ///< Why no algorithm serves such a call.
  bool input_in_receive_buffer = false;
  /// Parts of the output may keep their old values, or go into the new ones.
  bool reads_output = false;
  /// Of the arguments' arrays. With none, even the datatype may be invalid.
  int send_entries = 0;
  int receive_entries = 0;

private:
  [[nodiscard]] engine::Call padded() const;
};

} // namespace collgpu::component
