#include "ucx_glue/memory_domains.h"

#include "base/float_modes.h"

#include <uct/api/uct.h>

#include <span>
#include <vector>

namespace collgpu::ucx {
namespace {

bool domain_registers_gpu_memory(uct_component_h component, const char* name) {
  uct_md_config_t* config = nullptr;
  if (uct_md_config_read(component, nullptr, nullptr, &config) != UCS_OK) {
    return false;
  }
  uct_md_h domain = nullptr;
  uct_md_attr_t can{};
  if (uct_md_open(component, name, config, &domain) == UCS_OK) {
    uct_md_query(domain, &can);
    uct_md_close(domain);
  }
  uct_config_release(config);
  bool registers = (can.cap.reg_mem_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
#if UCT_API >= UCT_VERSION(1, 14)
  registers = registers || (can.cap.flags & UCT_MD_FLAG_REG_DMABUF) != 0;
#endif
  return registers;
}

} // namespace

bool registers_gpu_memory(const std::string& nic) {
  const base::StandardFloatModes modes;
  uct_component_h* components = nullptr;
  unsigned count = 0;
  if (uct_query_components(&components, &count) != UCS_OK) {
    return false;
  }
  bool registers = false;
  for (uct_component_h component : std::span(components, count)) {
    uct_component_attr_t about{};
    about.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME | UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
    if (uct_component_query(component, &about) != UCS_OK || std::string_view(about.name) != "ib") {
      continue;
    }
    std::vector<uct_md_resource_desc_t> domains(about.md_resource_count);
    about.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    about.md_resources = domains.data();
    uct_component_query(component, &about);
    for (const uct_md_resource_desc_t& domain : domains) {
      registers = registers ||
                  (nic == domain.md_name && domain_registers_gpu_memory(component, domain.md_name));
    }
  }
  uct_release_component_list(components);
  return registers;
}

} // namespace collgpu::ucx
