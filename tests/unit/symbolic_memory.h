// Memory that holds expressions, and remembers who touched each byte and when.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace collgpu::test {

/// Equal expressions get equal numbers. The first numbers are the inputs.
class Expressions {
public:
  explicit Expressions(int inputs) : inputs_(inputs) {}

  int combine(int left, int right) {
    const auto [entry, is_new] =
        numbers_.try_emplace({left, right}, inputs_ + static_cast<int>(parts_.size()));
    if (is_new) {
      parts_.emplace_back(left, right);
    }
    return entry->second;
  }

  /// From left to right.
  [[nodiscard]] std::vector<int> contributors(int expression) const {
    std::vector<int> found;
    for (std::vector<int> open{expression}; !open.empty();) {
      const int next = open.back();
      open.pop_back();
      if (next < inputs_) {
        found.push_back(next);
      } else {
        open.insert(open.end(), {parts_[next - inputs_].second, parts_[next - inputs_].first});
      }
    }
    return found;
  }

private:
  int inputs_;
  std::map<std::pair<int, int>, int> numbers_;
  std::vector<std::pair<int, int>> parts_;
};

struct Access {
  int rank;
  int wave; ///< Counts the rank's waves.
  const void* step;
};

/// A run of bytes with one history.
struct Cell {
  static constexpr int kGarbage = -1;

  int expression = kGarbage;
  int64_t shift = 0; ///< Added to a byte's address, gives its place in the inputs' blocks.
  std::optional<Access> write;
  std::vector<Access> reads;
};

class SymbolicBuffer {
public:
  /// Calls `visit(start, end, cell)` for each cell of a range, cutting those at its edges.
  template <class Visit> void for_cells(uint64_t start, uint64_t end, Visit visit) {
    const auto last = cut(end);
    for (auto cell = cut(start); cell != last; ++cell) {
      visit(cell->first, std::next(cell)->first, cell->second);
    }
  }

private:
  std::map<uint64_t, Cell>::iterator cut(uint64_t at) {
    return cells_.try_emplace(at, std::prev(cells_.upper_bound(at))->second).first;
  }

  std::map<uint64_t, Cell> cells_{{0, {}}};
};

} // namespace collgpu::test
