#include "hier/tuning.h"

#include <array>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>
#include <stdexcept>

namespace collgpu::hier {
namespace {

constexpr const char* kHeading = "coll-gpu-tuning";
constexpr int kVersion = 1;
constexpr std::streamsize kMostBytes = 64 << 10;

constexpr std::array<std::pair<const char*, double Tuning::*>, 3> kFigures{
    {{"network-latency-us", &Tuning::network_latency},
     {"lane-gbs", &Tuning::lane_rate},
     {"node-gbs", &Tuning::node_rate}}};

template <class Number> Number read_number(std::istream& fields, Number least, Number most) {
  std::string word;
  fields >> word;
  std::istringstream digits(word);
  digits.imbue(std::locale::classic());
  Number number{};
  if (!(digits >> number) || !digits.eof() || !(number >= least && number <= most)) {
    std::ostringstream message;
    message << "expected a number from " << least << " to " << most << ", not \"" << word << '"';
    throw std::invalid_argument(message.str());
  }
  return number;
}

void read_entry(const std::string& key, std::istream& fields, Tuning& tuning) {
  for (const auto& [name, figure] : kFigures) {
    if (key == name) {
      tuning.*figure = read_number(fields, 1e-4, 1e6);
      return;
    }
  }
  if (key == "nodes" || key == "ranks") {
    (key == "nodes" ? tuning.nodes : tuning.ranks) = read_number(fields, 1, 1 << 27);
    return;
  }
  if (key != "from-bytes") {
    throw std::invalid_argument("unknown entry \"" + key + '"');
  }
  const auto bytes = read_number<int64_t>(fields, 0, int64_t{1} << 50);
  std::string names;
  if (!std::getline(fields >> std::ws, names) ||
      !tuning.from_bytes.emplace(bytes, Forced::parse(names)).second) {
    throw std::invalid_argument("expected a size that no other line has, then an algorithm");
  }
}

} // namespace

Tuning Tuning::parse(std::istream& text) {
  Tuning tuning;
  std::set<std::string> seen;
  int number = 0;
  try {
    for (std::string line; std::getline(text, line);) {
      const std::string_view byte_order_mark = "\xEF\xBB\xBF";
      line.erase(0,
                 ++number == 1 && line.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
      std::transform(line.begin(), line.end(), line.begin(),
                     [](unsigned char c) { return std::tolower(c); });
      std::istringstream fields(line.substr(0, line.find('#')));
      std::string key;
      if (!(fields >> key)) {
        continue;
      }
      if (seen.empty() && key != kHeading) {
        throw std::invalid_argument(std::string("expected \"") + kHeading +
                                    " 1\", as collgpu tune writes in UTF-8");
      }
      if (seen.contains("end") || (!seen.insert(key).second && key != "from-bytes")) {
        throw std::invalid_argument('"' + key + "\" comes twice, or after \"end\"");
      }
      if (key == kHeading && read_number(fields, 1, 1 << 20) > kVersion) {
        throw std::invalid_argument(
            "a later release wrote this file; upgrade, or run collgpu tune again");
      }
      if (key != kHeading && key != "end") {
        read_entry(key, fields, tuning);
      }
      if (std::string rest; fields >> rest) {
        throw std::invalid_argument("unexpected \"" + rest + '"');
      }
    }
    if (!seen.contains("end")) {
      throw std::invalid_argument("the file stops short of its last line, \"end\"");
    }
    if (!tuning.from_bytes.empty() && (tuning.nodes == 0 || tuning.ranks == 0)) {
      throw std::invalid_argument("from-bytes needs lines that give the nodes and the ranks");
    }
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument("line " + std::to_string(std::max(number, 1)) + ": " +
                                error.what());
  }
  return tuning;
}

Tuning Tuning::load(const std::string& path) {
  std::ifstream file(path);
  std::string contents(kMostBytes + 1, '\0');
  file.read(contents.data(), kMostBytes + 1);
  if (file.gcount() > kMostBytes) {
    throw std::invalid_argument("a tuning file has at most 64 KiB");
  }
  if (!file.eof()) {
    throw std::invalid_argument(std::string("cannot read it: ") + std::strerror(errno));
  }
  contents.resize(file.gcount());
  if (contents.find('\n') == std::string::npos) {
    std::replace(contents.begin(), contents.end(), '\r', '\n');
  }
  std::istringstream text(contents);
  return parse(text);
}

std::string Tuning::text() const {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out.precision(4);
  out << kHeading << ' ' << kVersion << '\n';
  for (const auto& [name, figure] : kFigures) {
    if (this->*figure != 0) {
      out << name << ' ' << this->*figure << '\n';
    }
  }
  if (!from_bytes.empty()) {
    out << "nodes " << nodes << "\nranks " << ranks << '\n';
  }
  for (const auto& [bytes, forced] : from_bytes) {
    out << "from-bytes " << bytes << ' ' << forced.text() << '\n';
  }
  out << "end\n";
  return out.str();
}

void Tuning::apply_to(Machine& machine) const {
  machine.network.latency = network_latency != 0 ? network_latency : machine.network.latency;
  machine.network.rate = lane_rate != 0 ? lane_rate * 1e3 : machine.network.rate;
  machine.node_rate = node_rate != 0 ? node_rate * 1e3 : machine.node_rate;
}

Forced Tuning::best_for(const Hierarchy& hierarchy, uint64_t bytes) const {
  const auto above = from_bytes.upper_bound(bytes);
  const bool applies =
      hierarchy.nodes() == nodes && hierarchy.ranks() == ranks && above != from_bytes.begin();
  return applies ? std::prev(above)->second : Forced{};
}

} // namespace collgpu::hier
