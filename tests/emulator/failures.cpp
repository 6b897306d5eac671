#include "tests/emulator/failures.h"

#include "tests/emulator/configuration.h"

#include <dlfcn.h>
#include <execinfo.h>

#include <array>
#include <cstdio>
#include <mutex>
#include <set>
#include <span>

namespace emulator {
namespace {

/// Empty unless the component called the emulator.
std::string find_site(const char* function) {
  std::array<void*, 48> frames{};
  int depth = std::stoi(setting("EMULATED_SITE_DEPTH", "1"));
  std::string trail;
  for (void* frame : std::span(frames).first(backtrace(frames.data(), frames.size()))) {
    Dl_info object{};
    const std::string_view file = dladdr(frame, &object) != 0 ? object.dli_fname : "";
    if (file.ends_with("mca_coll_gpu.so") && depth-- > 0) {
      trail +=
          std::to_string(static_cast<char*>(frame) - static_cast<char*>(object.dli_fbase)) + ' ';
    } else if (!file.ends_with("libcuda.so.1") && !file.ends_with("libnvidia-ml.so.1") &&
               !file.ends_with("san.so")) {
      break;
    }
  }
  return trail.empty() ? "" : std::to_string(std::hash<std::string>{}(function + trail));
}

class Saboteur {
public:
  bool strikes(const char* function) {
    const std::string prefix = function + (':' + rank_) + ':';
    const bool is_named = by_count_.starts_with(prefix);
    const std::string site = is_named || by_site_ ? find_site(function) : "";
    if (site.empty()) {
      return false;
    }
    const std::scoped_lock lock(mutex_);
    if (is_named) {
      return ++calls_ >= std::stoi(by_count_.substr(prefix.size()));
    }
    const bool is_new = sites_.insert(site).second;
    if (is_new && lists_) {
      (void)std::fprintf(stderr, "site %s %s\n", function, site.c_str());
    }
    if (is_new && site + ':' + rank_ == target_) {
      (void)std::fprintf(stderr, "made %s fail\n", function);
      broken_ = setting("EMULATED_FAILURE_LASTS", "0") == "1" ? function : "";
      return true;
    }
    return broken_ == function;
  }

  [[nodiscard]] bool is_idle() const { return by_count_.empty() && !by_site_; }

private:
  std::string rank_ = setting("OMPI_COMM_WORLD_RANK", "0");
  std::string by_count_ = setting("EMULATED_FAIL", "");
  std::string target_ = setting("EMULATED_FAIL_AT", "");
  bool lists_ = setting("EMULATED_LIST_SITES", "") == rank_;
  bool by_site_ = lists_ || target_.ends_with(':' + rank_);
  std::mutex mutex_;
  int calls_ = 0;
  std::set<std::string> sites_;
  std::string broken_;
};

} // namespace

bool should_fail(const char* function) {
  static Saboteur& saboteur = *new Saboteur; // Threads outlive main.
  return !saboteur.is_idle() && saboteur.strikes(function);
}

} // namespace emulator
