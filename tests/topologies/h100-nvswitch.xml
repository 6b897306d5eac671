<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
<object type="Machine" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x3" complete_nodeset="0x3" allowed_cpuset="0x3" allowed_nodeset="0x3">
 <info name="Description" value="Made up after an HGX H100: 8 GPUs on NVSwitch, each with a 400 Gbit/s NIC"/>
 <object type="Package" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1">
  <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
  <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
  <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[10-1f]">
   <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[11-1f]" pci_busid="0000:10:00.0" pci_type="0604 [1000:c030] [0000:0000] 00">
    <object type="PCIDev" pci_busid="0000:11:00.0" pci_type="0302 [10de:0000] [10de:0000] a1" pci_link_speed="63">
     <info name="CollGpuNVLink" value="switch 450"/>
    </object>
    <object type="PCIDev" pci_busid="0000:11:08.0" pci_type="0207 [15b3:0000] [15b3:0000] 00" pci_link_speed="63">
     <object type="OSDev" name="mlx5_0" osdev_type="3"/>
    </object>
   </object>
  </object>
  <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[20-2f]">
   <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[21-2f]" pci_busid="0000:20:00.0" pci_type="0604 [1000:c030] [0000:0000] 00">
    <object type="PCIDev" pci_busid="0000:21:00.0" pci_type="0302 [10de:0000] [10de:0000] a1" pci_link_speed="63">
     <info name="CollGpuNVLink" value="switch 450"/>
    </object>
    <object type="PCIDev" pci_busid="0000:21:08.0" pci_type="0207 [15b3:0000] [15b3:0000] 00" pci_link_speed="63">
     <object type="OSDev" name="mlx5_1" osdev_type="3"/>
    </object>
   </object>
  </object>
  <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[30-3f]">
   <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[31-3f]" pci_busid="0000:30:00.0" pci_type="0604 [1000:c030] [0000:0000] 00">
    <object type="PCIDev" pci_busid="0000:31:00.0" pci_type="0302 [10de:0000] [10de:0000] a1" pci_link_speed="63">
     <info name="CollGpuNVLink" value="switch 450"/>
    </object>
    <object type="PCIDev" pci_busid="0000:31:08.0" pci_type="0207 [15b3:0000] [15b3:0000] 00" pci_link_speed="63">
     <object type="OSDev" name="mlx5_2" osdev_type="3"/>
    </object>
   </object>
  </object>
  <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[40-4f]">
   <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[41-4f]" pci_busid="0000:40:00.0" pci_type="0604 [1000:c030] [0000:0000] 00">
    <object type="PCIDev" pci_busid="0000:41:00.0" pci_type="0302 [10de:0000] [10de:0000] a1" pci_link_speed="63">
     <info name="CollGpuNVLink" value="switch 450"/>
    </object>
    <object type="PCIDev" pci_busid="0000:41:08.0" pci_type="0207 [15b3:0000] [15b3:0000] 00" pci_link_speed="63">
     <object type="OSDev" name="mlx5_3" osdev_type="3"/>
    </object>
   </object>
  </object>
 </object>
 <object type="Package" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2">
  <object type="NUMANode" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2"/>
  <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2"/>
  <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[50-5f]">
   <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[51-5f]" pci_busid="0000:50:00.0" pci_type="0604 [1000:c030] [0000:0000] 00">
    <object type="PCIDev" pci_busid="0000:51:00.0" pci_type="0302 [10de:0000] [10de:0000] a1" pci_link_speed="63">
     <info name="CollGpuNVLink" value="switch 450"/>
    </object>
    <object type="PCIDev" pci_busid="0000:51:08.0" pci_type="0207 [15b3:0000] [15b3:0000] 00" pci_link_speed="63">
     <object type="OSDev" name="mlx5_4" osdev_type="3"/>
    </object>
   </object>
  </object>
  <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[60-6f]">
   <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[61-6f]" pci_busid="0000:60:00.0" pci_type="0604 [1000:c030] [0000:0000] 00">
    <object type="PCIDev" pci_busid="0000:61:00.0" pci_type="0302 [10de:0000] [10de:0000] a1" pci_link_speed="63">
     <info name="CollGpuNVLink" value="switch 450"/>
    </object>
    <object type="PCIDev" pci_busid="0000:61:08.0" pci_type="0207 [15b3:0000] [15b3:0000] 00" pci_link_speed="63">
     <object type="OSDev" name="mlx5_5" osdev_type="3"/>
    </object>
   </object>
  </object>
  <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[70-7f]">
   <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[71-7f]" pci_busid="0000:70:00.0" pci_type="0604 [1000:c030] [0000:0000] 00">
    <object type="PCIDev" pci_busid="0000:71:00.0" pci_type="0302 [10de:0000] [10de:0000] a1" pci_link_speed="63">
     <info name="CollGpuNVLink" value="switch 450"/>
    </object>
    <object type="PCIDev" pci_busid="0000:71:08.0" pci_type="0207 [15b3:0000] [15b3:0000] 00" pci_link_speed="63">
     <object type="OSDev" name="mlx5_6" osdev_type="3"/>
    </object>
   </object>
  </object>
  <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[80-8f]">
   <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[81-8f]" pci_busid="0000:80:00.0" pci_type="0604 [1000:c030] [0000:0000] 00">
    <object type="PCIDev" pci_busid="0000:81:00.0" pci_type="0302 [10de:0000] [10de:0000] a1" pci_link_speed="63">
     <info name="CollGpuNVLink" value="switch 450"/>
    </object>
    <object type="PCIDev" pci_busid="0000:81:08.0" pci_type="0207 [15b3:0000] [15b3:0000] 00" pci_link_speed="63">
     <object type="OSDev" name="mlx5_7" osdev_type="3"/>
    </object>
   </object>
  </object>
 </object>
</object>
</topology>
