#include "ucx_glue/worker.h"

#include <ucp/api/ucp.h>

#include <stdexcept>
#include <string>

namespace collgpu::ucx {
namespace {

constexpr uint64_t kWholeTag = ~uint64_t{0};

void require(ucs_status_t status, const char* function) {
  if (status != UCS_OK) {
    throw std::runtime_error(std::string(function) + " failed: " + ucs_status_string(status));
  }
}

void* checked(ucs_status_ptr_t request, const char* function) {
  require(UCS_PTR_IS_ERR(request) ? UCS_PTR_STATUS(request) : UCS_OK, function);
  return request;
}

/// Naming the memory type saves UCX from asking CUDA about every buffer.
ucp_request_param_t describe(const Message& message) {
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  parameters.memory_type = message.within != nullptr ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST;
#if UCP_API_VERSION >= UCP_VERSION(1, 14) // Before that, UCX finds the registration in its cache.
  if (message.within != nullptr) {
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    parameters.memh = message.within->handle();
  }
#endif
  return parameters;
}

ucp_context_h create_context(const std::vector<std::string>& nics) {
  ucp_config_t* read = nullptr;
  require(ucp_config_read(nullptr, nullptr, &read), "ucp_config_read");
  const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> config(read, ucp_config_release);
  if (!nics.empty()) {
    require(ucp_config_modify(read, "NET_DEVICES", net_devices(nics).c_str()), "ucp_config_modify");
    require(ucp_config_modify(read, "MAX_RNDV_RAILS", std::to_string(nics.size()).c_str()),
            "ucp_config_modify");
  }
  ucp_params_t parameters{};
  parameters.field_mask = UCP_PARAM_FIELD_FEATURES;
  parameters.features = UCP_FEATURE_TAG;
  ucp_context_h context = nullptr;
  require(ucp_init(&parameters, read, &context), "ucp_init");
  return context;
}

ucp_worker_h create_worker(ucp_context_h context) {
  ucp_worker_params_t parameters{};
  parameters.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  parameters.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  ucp_worker_h worker = nullptr;
  require(ucp_worker_create(context, &parameters, &worker), "ucp_worker_create");
  return worker;
}

} // namespace

std::string net_devices(const std::vector<std::string>& nics) {
  std::string devices;
  for (const std::string& nic : nics) {
    devices.append(devices.empty() ? "" : ",").append(nic).append(":1");
  }
  return devices;
}

DeviceMemory::DeviceMemory(Worker& worker, void* data, size_t bytes) : worker_(worker) {
  const std::scoped_lock lock(worker.mutex_);
  ucp_context_attr_t known{};
  known.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
  require(ucp_context_query(worker.context_.get(), &known), "ucp_context_query");
  if ((known.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) == 0) {
    throw std::runtime_error("this UCX is built without CUDA, or UCX_TLS leaves out cuda_copy");
  }
  ucp_mem_map_params_t parameters{};
  parameters.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                          UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
  parameters.address = data;
  parameters.length = bytes;
  parameters.memory_type = UCS_MEMORY_TYPE_CUDA;
  require(ucp_mem_map(worker.context_.get(), &parameters, &handle_), "ucp_mem_map");
}

DeviceMemory::~DeviceMemory() {
  const std::scoped_lock lock(worker_.mutex_);
  ucp_mem_unmap(worker_.context_.get(), handle_);
}

bool Transfer::done() {
  if (!request_) {
    return true;
  }
  const std::scoped_lock lock(request_.get_deleter().worker->mutex_);
  ucs_status_t status = ucp_request_check_status(request_.get());
  if (status == UCS_INPROGRESS) {
    return false;
  }
  if (length_sent_) {
    ucp_tag_recv_info_t info{};
    ucp_tag_recv_request_test(request_.get(), &info);
    length_sent_ = info.length;
    status = status == UCS_ERR_MESSAGE_TRUNCATED ? UCS_OK : status;
  }
  ucp_request_free(request_.release());
  require(status, function_);
  return true;
}

bool Transfer::cancel_unless_matched() {
  if (!request_) {
    return false;
  }
  Worker& worker = *request_.get_deleter().worker;
  const std::scoped_lock lock(worker.mutex_);
  ucp_request_cancel(worker.worker_.get(), request_.get());
  return ucp_request_check_status(request_.get()) == UCS_ERR_CANCELED;
}

void Transfer::Abandon::operator()(void* request) const {
  const std::scoped_lock lock(worker->mutex_);
  ucp_request_cancel(worker->worker_.get(), request);
  ucp_request_free(request);
}

Worker::Worker(const std::vector<std::string>& nics)
    : context_(nullptr, ucp_cleanup), worker_(nullptr, ucp_worker_destroy) {
  const std::scoped_lock lock(mutex_);
  context_.reset(create_context(nics));
  worker_.reset(create_worker(context_.get()));
  ucp_address_t* address = nullptr;
  size_t length = 0;
  require(ucp_worker_get_address(worker_.get(), &address, &length), "ucp_worker_get_address");
  const auto* bytes = reinterpret_cast<const std::byte*>(address);
  address_.assign(bytes, bytes + length);
  ucp_worker_release_address(worker_.get(), address);
}

// This follows MPI's final barrier, so nothing is in flight and the peers may already be gone.
Worker::~Worker() {
  const std::scoped_lock lock(mutex_);
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  parameters.flags = UCP_EP_CLOSE_FLAG_FORCE;
  for (auto& [id, peer] : peers_) {
    ucs_status_ptr_t request =
        peer.endpoint_ == nullptr ? nullptr : ucp_ep_close_nbx(peer.endpoint_, &parameters);
    if (UCS_PTR_IS_PTR(request)) {
      while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        ucp_worker_progress(worker_.get());
      }
      ucp_request_free(request);
    }
  }
  worker_.reset(); // Its error handlers point into peers_.
}

Peer& Worker::peer(uint64_t process_id, std::span<const std::byte> address) {
  const std::scoped_lock lock(mutex_);
  Peer& peer = peers_[process_id];
  if (peer.address_.empty()) {
    peer.address_.assign(address.begin(), address.end());
  }
  return peer;
}

void Worker::connect(Peer& peer) {
  if (peer.endpoint_ != nullptr) {
    return;
  }
  ucp_ep_params_t parameters{};
  parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER;
  parameters.address = reinterpret_cast<const ucp_address_t*>(peer.address_.data());
  parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  parameters.err_handler = {[](void* failed, ucp_ep_h, ucs_status_t status) {
                              static_cast<Peer*>(failed)->status_ = status;
                            },
                            &peer};
  require(ucp_ep_create(worker_.get(), &parameters, &peer.endpoint_), "ucp_ep_create");
}

void Worker::check(Peer& peer) {
  const std::scoped_lock lock(mutex_);
  connect(peer);
  if (peer.status_ != UCS_OK) {
    throw std::runtime_error(ucs_status_string(static_cast<ucs_status_t>(peer.status_)));
  }
}

Transfer Worker::send(Peer& peer, uint64_t tag, Message message, bool confirmed) {
  const std::scoped_lock lock(mutex_);
  connect(peer);
  const ucp_request_param_t parameters = describe(message);
  const auto start = confirmed ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx;
  const char* function = confirmed ? "ucp_tag_send_sync_nbx" : "ucp_tag_send_nbx";
  return {*this,
          checked(start(peer.endpoint_, message.data, message.bytes, tag, &parameters), function),
          function};
}

Transfer Worker::receive(uint64_t tag, Message message, bool any_length) {
  const std::scoped_lock lock(mutex_);
  ucp_request_param_t parameters = describe(message);
  // Only a request tells the length, so there must be one even if the message is here already.
  parameters.op_attr_mask |= any_length ? UCP_OP_ATTR_FLAG_NO_IMM_CMPL : 0;
  const char* function = "ucp_tag_recv_nbx";
  ucs_status_ptr_t request =
      ucp_tag_recv_nbx(worker_.get(), message.data, message.bytes, tag, kWholeTag, &parameters);
  Transfer transfer(*this, checked(request, function), function);
  transfer.length_sent_ = any_length ? std::optional<size_t>(0) : std::nullopt;
  return transfer;
}

bool Worker::has_message(uint64_t tag, uint64_t mask) {
  const std::scoped_lock lock(mutex_);
  ucp_tag_recv_info_t info{};
  return ucp_tag_probe_nb(worker_.get(), tag, mask, 0, &info) != nullptr;
}

unsigned Worker::progress() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return lock.owns_lock() ? ucp_worker_progress(worker_.get()) : 0;
}

} // namespace collgpu::ucx
