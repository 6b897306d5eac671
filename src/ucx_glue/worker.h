// The process's own UCP context and worker, apart from any that Open MPI has.
#pragma once

#include "base/float_modes.h"

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

struct ucp_context;
struct ucp_worker;
struct ucp_ep;
struct ucp_mem;

namespace collgpu::ucx {

class Worker;

/// The value of UCX_NET_DEVICES that selects these RDMA devices.
std::string net_devices(const std::vector<std::string>& nics);

/// Device memory that is registered with UCX. Drop it before the memory is freed.
class DeviceMemory {
public:
  /// Throws if this UCX cannot take it. Its context must be current.
  DeviceMemory(Worker& worker, void* data, size_t bytes);
  ~DeviceMemory();
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  [[nodiscard]] ucp_mem* handle() const { return handle_; }

private:
  Worker& worker_;
  ucp_mem* handle_ = nullptr;
};

struct Message {
  void* data = nullptr;
  size_t bytes = 0;
  const DeviceMemory* within = nullptr; ///< Null for host memory.
};

/// A send or a receive in flight. Dropping it cancels what can be cancelled.
class Transfer {
public:
  /// Throws if the transfer has failed.
  bool done();
  /// For a receive. True if no message had begun to arrive.
  bool cancel_unless_matched();
  /// For a receive of any length that is done. It may be more than was taken.
  [[nodiscard]] std::optional<size_t> length_sent() const { return length_sent_; }

private:
  friend class Worker;
  struct Abandon {
    Worker* worker;
    void operator()(void* request) const;
  };

  Transfer(Worker& worker, void* request, const char* function)
      : request_(request, Abandon{&worker}), function_(function) {}

  std::unique_ptr<void, Abandon> request_;
  const char* function_;
  std::optional<size_t> length_sent_;
};

/// Another process. The connection is made on demand, and shared among communicators.
class Peer {
  friend class Worker;

  std::vector<std::byte> address_;
  ucp_ep* endpoint_ = nullptr;
  int status_ = 0; ///< UCX sets it during progress.
};

/// Any thread may call any function.
class Worker {
public:
  /// Uses only the named RDMA devices, if any are named.
  explicit Worker(const std::vector<std::string>& nics);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  [[nodiscard]] std::span<const std::byte> address() const { return address_; }
  Peer& peer(uint64_t process_id, std::span<const std::byte> address);

  /// Throws if the peer is lost. UCX tells that only of a connection, so this makes one.
  void check(Peer& peer);

  /// A `confirmed` send is done only once its receive has begun.
  Transfer send(Peer& peer, uint64_t tag, Message message, bool confirmed);
  /// With `any_length`, a longer message is no failure.
  Transfer receive(uint64_t tag, Message message, bool any_length);
  [[nodiscard]] bool has_message(uint64_t tag, uint64_t mask);
  /// Does nothing if another thread is in UCX. Gives the number of events.
  unsigned progress();

private:
  friend class Transfer;
  friend class DeviceMemory;

  /// Whoever holds it may call UCX. Several releases divide by zero when they rate a transport or
  /// a protocol, which they may do in any call, so it also turns the application's traps off.
  class Mutex {
  public:
    void lock() {
      mutex_.lock();
      modes_.emplace();
    }
    bool try_lock() {
      const bool is_ours = mutex_.try_lock();
      if (is_ours) {
        modes_.emplace();
      }
      return is_ours;
    }
    void unlock() {
      modes_.reset();
      mutex_.unlock();
    }

  private:
    std::mutex mutex_;
    std::optional<base::StandardFloatModes> modes_;
  };

  void connect(Peer& peer);

  Mutex mutex_;
  std::unique_ptr<ucp_context, void (*)(ucp_context*)> context_;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker*)> worker_;
  std::vector<std::byte> address_;
  std::map<uint64_t, Peer> peers_;
};

} // namespace collgpu::ucx
