#include "coll_gpu/parameters.h"

#include "coll_gpu/ompi_glue.h"

#include <climits>
#include <sstream>

namespace collgpu::component {
namespace {

/// `parse` throws std::invalid_argument to say what it expected.
template <class Parse> auto read(const char* name, const char* value, Parse parse) {
  const std::string text = value != nullptr ? value : "";
  try {
    return parse(text);
  } catch (const std::invalid_argument& error) {
    throw BadParameter(std::string("coll_gpu_") + name + " is \"" + text + "\": " + error.what());
  }
}

auto number_up_to(int most) {
  return [most](const std::string& text) {
    std::istringstream stream(text);
    int number = 0;
    std::string rest;
    if (!(stream >> number) || stream >> rest || number < 0 || number > most) {
      throw std::invalid_argument("expected a whole number from 0 to " + std::to_string(most));
    }
    return number;
  };
}

} // namespace

Parameters read_parameters() {
  const collgpu_parameters& given = *collgpu_get_parameters();
  if (given.unreadable != nullptr) {
    throw BadParameter(std::string("coll_gpu_") + given.unreadable +
                       " has a value of the wrong type");
  }
  return {{.algorithm = read("algorithm", given.algorithm, hier::Forced::parse),
           .separate_gpus = given.separate_gpus,
           .timeout_seconds = read("timeout", given.timeout, number_up_to(INT_MAX))},
          read("report", given.report, number_up_to(2))};
}

} // namespace collgpu::component
