#include "tools/options.h"

#include <getopt.h>

#include <array>
#include <charconv>
#include <iomanip>
#include <sstream>

namespace collgpu::tools {

bool parse_options(int argc, char** argv, const std::vector<Option>& options) {
  std::vector<option> table;
  table.reserve(options.size() + 2);
  for (const Option& row : options) {
    table.push_back(
        {row.name, row.value_name != nullptr ? required_argument : no_argument, nullptr, 0});
  }
  table.push_back({"help", no_argument, nullptr, 'h'});
  table.push_back({});

  opterr = optind = 0; // A program may parse several times.
  int index = 0;
  for (int found = 0; (found = getopt_long(argc, argv, ":h", table.data(), &index)) != -1;) {
    if (found == 'h') {
      return false;
    }
    if (found != 0) {
      throw UsageError(std::string(argv[optind - 1]) +
                       (found == ':' ? " needs a value" : " is not an option; see --help"));
    }
    const std::string value = optarg != nullptr ? optarg : "";
    try {
      options[index].set(value);
    } catch (const std::invalid_argument& error) {
      throw UsageError(std::string("--") + options[index].name + " is \"" + value +
                       "\": " + error.what());
    }
  }
  if (optind < argc) {
    throw UsageError(std::string("unexpected argument \"") + argv[optind] + "\"; see --help");
  }
  return true;
}

std::string describe_options(const std::vector<Option>& options) {
  std::ostringstream text;
  for (const Option& row : options) {
    text << "  --" << std::left << std::setw(22)
         << std::string(row.name) + ' ' + (row.value_name != nullptr ? row.value_name : "")
         << row.help << '\n';
  }
  return text.str();
}

std::vector<std::string> split_list(const std::string& text) {
  std::istringstream list(text);
  std::vector<std::string> items;
  for (std::string item; std::getline(list >> std::ws, item, ',');) {
    items.push_back(item);
  }
  return items;
}

uint64_t parse_number(const std::string& text, uint64_t least, uint64_t most) {
  uint64_t number = 0;
  const auto [unit, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  unsigned shift = 0;
  for (const std::string prefix : {"", "k", "m", "g"}) {
    for (const char* suffix : {"", "b", "ib"}) {
      if (error == std::errc{} && strcasecmp(unit, (prefix + suffix).c_str()) == 0 &&
          number <= most >> shift && number << shift >= least) {
        return number << shift;
      }
    }
    shift += 10;
  }
  throw UsageError("expected a whole number from " + std::to_string(least) + " to " +
                   std::to_string(most) + ", such as 16 or 4K");
}

} // namespace collgpu::tools
