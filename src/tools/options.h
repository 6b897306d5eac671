// Reading the values of command-line options.
#pragma once

#include "tools/commands.h"

#include <strings.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace collgpu::tools {

struct Option {
  const char* name;
  const char* value_name; ///< Null for a switch.
  const char* help;
  std::function<void(const std::string& value)>
      set; ///< Throws std::invalid_argument on a bad value.
};

/// Gives false if the user asked for help instead.
bool parse_options(int argc, char** argv, const std::vector<Option>& options);
std::string describe_options(const std::vector<Option>& options);

/// At its commas.
std::vector<std::string> split_list(const std::string& text);
/// A whole number from `least` to `most`. It may end in K, M or G, which are powers of 1024.
uint64_t parse_number(const std::string& text, uint64_t least, uint64_t most);

inline auto number_option(uint64_t& target, uint64_t least, uint64_t most) {
  return
      [&target, least, most](const std::string& text) { target = parse_number(text, least, most); };
}
inline auto text_option(std::string& target) {
  return [&target](const std::string& text) { target = text; };
}
inline auto flag_option(bool& target) {
  return [&target](const std::string&) { target = true; };
}

/// The row of `table` with that `name`, in any letter case.
template <class Table> const auto& parse_name(const std::string& text, const Table& table) {
  std::string names;
  for (const auto& row : table) {
    if (strcasecmp(std::string(row.name).c_str(), text.c_str()) == 0) {
      return row;
    }
    names.append(names.empty() ? "" : ", ").append(row.name);
  }
  throw UsageError("expected one of " + names);
}

} // namespace collgpu::tools
