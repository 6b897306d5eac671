// The values of the MCA parameters, checked.
#pragma once

#include "engine/environment.h"

namespace collgpu::component {

class BadParameter : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

struct Parameters {
  engine::Settings settings;
  int report;
};

/// Throws BadParameter.
Parameters read_parameters();

} // namespace collgpu::component
