// Private memory that costs nothing until it is touched.
#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <string>
#include <system_error>

namespace collgpu::engine {

class Pages {
public:
  static constexpr size_t kPageBytes = 4096;

  /// If an `address` is given, it throws unless that is free.
  explicit Pages(size_t bytes, void* address = nullptr)
      : bytes_(bytes), data_(mmap(address, bytes, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE |
                                      (address != nullptr ? MAP_FIXED_NOREPLACE : 0),
                                  -1, 0)) {
    if (data_ == MAP_FAILED) {
      const int error = errno;
      throw std::system_error(error, std::generic_category(),
                              "mmap of " + std::to_string(bytes) + " bytes failed");
    }
  }
  ~Pages() { munmap(data_, bytes_); }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  [[nodiscard]] void* data() const { return data_; }

private:
  size_t bytes_;
  void* data_;
};

} // namespace collgpu::engine
