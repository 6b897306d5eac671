// Kernels are embedded as data and loaded through the driver, so nothing links against CUDA.
#pragma once

/// Defines `SYMBOL` as the contents of `FILE`, a path from the build folder.
#define COLLGPU_EMBED(SYMBOL, FILE)                                                                \
  asm(".pushsection .rodata\n.balign 16\n.hidden " #SYMBOL "\n" #SYMBOL ":\n.incbin \"" FILE       \
      "\"\n.popsection");                                                                          \
  extern "C" __attribute__((visibility("hidden"))) const char SYMBOL[]
