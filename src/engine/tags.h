// The tags of messages between nodes.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>

namespace collgpu::engine {

struct Tag {
  static constexpr int kSpaceBits = 18;
  static constexpr int kRankBits = 22;
  static constexpr int kChannelBits = 5;
  static constexpr int kSealBits = 64 - kSpaceBits - kRankBits - kChannelBits;
  /// All but the seal.
  static constexpr uint64_t kSourceMask = ~uint64_t{0} << kSealBits;

  uint32_t space; ///< The receiver's, for the communicator.
  int from;
  int channel;
  /// A hash of what the two ends must agree on. If they do not, the message matches no receive.
  uint64_t seal;

  [[nodiscard]] uint64_t bits() const {
    const uint64_t source = (uint64_t{space} << kRankBits | from) << kChannelBits | channel;
    return source << kSealBits | seal >> (64 - kSealBits);
  }
};

/// Every bit of `value` reaches the top bits of the hash.
constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return ((hash ^ hash >> 32) + value) * kGoldenRatio;
}

/// Numbers that keep a process's communicators apart.
class TagSpaces {
public:
  struct Return {
    TagSpaces* spaces;
    void operator()(const uint32_t* space) const;
  };
  /// Releasing it, instead of resetting it, retires the space: after a failure, late messages may
  /// still arrive there.
  using Space = std::unique_ptr<const uint32_t, Return>;

  /// The numbers go round, and pass over those in use. Throws if all are.
  Space take();

private:
  static constexpr uint32_t kCount = 1U << Tag::kSpaceBits;

  std::mutex mutex_;
  std::set<uint32_t> taken_;
  uint32_t next_ = 0;
};

} // namespace collgpu::engine
