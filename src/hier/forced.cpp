#include "hier/forced.h"

#include "hier/algorithm.h"
#include "hier/flows/route.h"

#include <cctype>
#include <sstream>
#include <stdexcept>

namespace collgpu::hier {
namespace {

template <class Algorithm> std::string list_names(std::span<const Algorithm> table) {
  std::string names;
  for (const std::string& name : names_in(table)) {
    names.append(names.empty() ? "" : ", ").append(name);
  }
  return names;
}

} // namespace

Forced Forced::parse(std::string_view text) {
  std::string words;
  for (const unsigned char letter : text) {
    const bool separates = letter == ',' || letter == '+';
    words += separates ? ' ' : letter == '-' ? '_' : static_cast<char>(std::tolower(letter));
  }
  Forced forced;
  std::istringstream stream(words);
  for (std::string word; stream >> word;) {
    const std::string_view node = find_name(node_algorithms(), word);
    const std::string_view network = find_name(routes(), word);
    if (!node.empty() && forced.node.empty()) {
      forced.node = node;
    } else if (!network.empty() && forced.network.empty()) {
      forced.network = network;
    } else if (word != "auto") {
      throw std::invalid_argument("expected auto, one of " + list_names(node_algorithms()) +
                                  " (within a node), one of " + list_names(routes()) +
                                  " (between nodes), or one of each joined by a comma");
    }
  }
  return forced;
}

std::string Forced::text() const {
  if (node.empty() && network.empty()) {
    return "auto";
  }
  return std::string(node).append(node.empty() || network.empty() ? "" : ",").append(network);
}

} // namespace collgpu::hier
