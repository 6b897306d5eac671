warnings = -Wall -Wextra -Wshadow
if WERROR
warnings += -Werror
nvcc_warnings = -Werror=all-warnings
endif

version_parts = $(subst ., ,$(PACKAGE_VERSION))
AM_CPPFLAGS = -I$(srcdir)/src -I$(srcdir)/src/coll_gpu/compat -I$(srcdir) \
  $(MPI_CPPFLAGS) $(CUDA_CPPFLAGS) $(UCX_CFLAGS) $(HWLOC_CFLAGS) \
  -DCOLLGPU_MAJOR=$(word 1,$(version_parts)) -DCOLLGPU_MINOR=$(word 2,$(version_parts)) \
  -DCOLLGPU_PATCH=$(word 3,$(version_parts)) \
  -DCOLLGPU_BIN_TO_COMPONENT='"$(bin_to_component)"'
bin_to_component := $(shell realpath -ms --relative-to='$(bindir)' '$(componentdir)')
AM_CFLAGS = -fPIC -fvisibility=hidden -pthread $(warnings)
# Without fused multiply-add, here and in nvcc, the CPU and the GPU give the same bits.
AM_CXXFLAGS = -std=c++20 -ffp-contract=off -fopenmp-simd $(AM_CFLAGS)
ARFLAGS = cr

noinst_LIBRARIES = libengine.a
libengine_a_SOURCES = \
  src/base/float_modes.h \
  src/device/driver.cpp src/device/driver.h \
  src/device/gpu.cpp src/device/gpu.h \
  src/device/mark.cpp src/device/mark.h \
  src/device/nvlink.cpp src/device/nvlink.h \
  src/device/packer.cpp src/device/packer.h \
  src/device/pointer.cpp src/device/pointer.h \
  src/device/queue.cpp src/device/queue.h \
  src/device/range.cpp src/device/range.h \
  src/engine/background.cpp src/engine/background.h \
  src/engine/binder.cpp src/engine/binder.h \
  src/engine/bindings.h \
  src/engine/block_copy.cpp src/engine/block_copy.h \
  src/engine/block_directory.cpp src/engine/block_directory.h \
  src/engine/call.h \
  src/engine/check_in.cpp src/engine/check_in.h \
  src/engine/check_in_desk.cpp src/engine/check_in_desk.h \
  src/engine/communicator.cpp src/engine/communicator.h \
  src/engine/control_block.cpp src/engine/control_block.h \
  src/engine/crowding.cpp src/engine/crowding.h \
  src/engine/deadline.h \
  src/engine/default_streams.cpp src/engine/default_streams.h \
  src/engine/device_scratch.cpp src/engine/device_scratch.h \
  src/engine/early_launch.cpp src/engine/early_launch.h \
  src/engine/environment.h \
  src/engine/executor.cpp src/engine/executor.h \
  src/engine/export_table.cpp src/engine/export_table.h \
  src/engine/exporter.cpp src/engine/exporter.h \
  src/engine/fabric.cpp src/engine/fabric.h \
  src/engine/fiber.cpp src/engine/fiber.h \
  src/engine/holdings.h \
  src/engine/importer.cpp src/engine/importer.h \
  src/engine/lowering.cpp src/engine/lowering.h \
  src/engine/mover.cpp src/engine/mover.h \
  src/engine/narration.cpp src/engine/narration.h \
  src/engine/network.cpp src/engine/network.h \
  src/engine/pages.h \
  src/engine/plan_cache.cpp src/engine/plan_cache.h \
  src/engine/process.cpp src/engine/process.h \
  src/engine/ragged_call.cpp src/engine/ragged_call.h \
  src/engine/segment.cpp src/engine/segment.h \
  src/engine/set_up.cpp src/engine/set_up.h \
  src/engine/sharing.cpp src/engine/sharing.h \
  src/engine/site.cpp src/engine/site.h \
  src/engine/staging.cpp src/engine/staging.h \
  src/engine/tags.cpp src/engine/tags.h \
  src/engine/wait.h \
  src/engine/wake_schedule.h \
  src/hier/algorithm.cpp src/hier/algorithm.h \
  src/hier/choice.cpp src/hier/choice.h \
  src/hier/cost_model.cpp src/hier/cost_model.h \
  src/hier/flows/by_node.cpp \
  src/hier/flows/courier.cpp src/hier/flows/courier.h \
  src/hier/flows/in_rank_order.cpp \
  src/hier/flows/pairwise.cpp \
  src/hier/flows/parcels.cpp \
  src/hier/flows/planner.cpp src/hier/flows/planner.h \
  src/hier/flows/rooted.cpp \
  src/hier/flows/route.cpp src/hier/flows/route.h \
  src/hier/flows/scan_doubling.cpp \
  src/hier/flows/within_node.cpp \
  src/hier/forced.cpp src/hier/forced.h \
  src/hier/hierarchy.cpp src/hier/hierarchy.h \
  src/hier/hwloc_machine.cpp src/hier/hwloc_machine.h \
  src/hier/link_graph.cpp src/hier/link_graph.h \
  src/hier/network/recursive_doubling.cpp \
  src/hier/network/ring.cpp \
  src/hier/network/tree.cpp \
  src/hier/node/gpu_ring.cpp \
  src/hier/node/one_shot.cpp \
  src/hier/node/relay.cpp \
  src/hier/node/through_host.cpp \
  src/hier/node/two_shot.cpp \
  src/hier/plan.h \
  src/hier/planner.cpp src/hier/planner.h \
  src/hier/program_builder.cpp src/hier/program_builder.h \
  src/hier/shape.h \
  src/hier/topology.cpp src/hier/topology.h \
  src/hier/tuning.cpp src/hier/tuning.h \
  src/kernels/access.h \
  src/kernels/copy.h \
  src/kernels/embed.h \
  src/kernels/host_reduce.cpp src/kernels/host_reduce.h \
  src/kernels/image.cpp \
  src/kernels/interpreter.h \
  src/kernels/launch.h \
  src/kernels/launch_writer.cpp src/kernels/launch_writer.h \
  src/kernels/layout.cpp src/kernels/layout.h \
  src/kernels/pack.h \
  src/kernels/portability.h \
  src/kernels/reduction.h \
  src/ucx_glue/free_hook.cpp src/ucx_glue/free_hook.h \
  src/ucx_glue/memory_domains.cpp src/ucx_glue/memory_domains.h \
  src/ucx_glue/worker.cpp src/ucx_glue/worker.h

# A shared object needs no libtool on Linux. It stays loaded because UCX keeps hooks into itself.
component_PROGRAMS = mca_coll_gpu.so
# Open MPI 5 complains of any other file among the components.
helpdir = $(componentdir)/coll-gpu-help
dist_help_DATA = src/coll_gpu/help-coll-gpu.txt
mca_coll_gpu_so_LDFLAGS = -shared -Wl,-z,nodelete
mca_coll_gpu_so_LDADD = libengine.a $(UCX_LIBS) $(HWLOC_LIBS) $(MPI_LIBS) -ldl
mca_coll_gpu_so_SOURCES = \
  src/coll_gpu/alarm.cpp src/coll_gpu/alarm.h \
  src/coll_gpu/blocking.cpp src/coll_gpu/blocking.h \
  src/coll_gpu/compat/ompi/mpi/fortran/base/fint_2_int.h \
  src/coll_gpu/describe.cpp src/coll_gpu/describe.h \
  src/coll_gpu/entry_points.cpp \
  src/coll_gpu/errors.cpp src/coll_gpu/errors.h \
  src/coll_gpu/glue/collectives.h \
  src/coll_gpu/glue/communicators.c \
  src/coll_gpu/glue/component.c \
  src/coll_gpu/glue/glue.h \
  src/coll_gpu/glue/handles.c \
  src/coll_gpu/glue/letters.c \
  src/coll_gpu/glue/module.c src/coll_gpu/glue/module.h \
  src/coll_gpu/glue/versions.h \
  src/coll_gpu/hotline.cpp src/coll_gpu/hotline.h \
  src/coll_gpu/kept_call.h \
  src/coll_gpu/nonblocking.cpp src/coll_gpu/nonblocking.h \
  src/coll_gpu/parameters.cpp src/coll_gpu/parameters.h \
  src/coll_gpu/persistent.cpp src/coll_gpu/persistent.h \
  src/coll_gpu/post.cpp src/coll_gpu/post.h \
  src/coll_gpu/reading.cpp src/coll_gpu/reading.h \
  src/coll_gpu/report.cpp src/coll_gpu/report.h \
  src/coll_gpu/request.cpp src/coll_gpu/request.h \
  src/coll_gpu/router.cpp src/coll_gpu/router.h \
  src/coll_gpu/runtime.cpp src/coll_gpu/runtime.h \
  src/coll_gpu/side_reader.cpp src/coll_gpu/side_reader.h \
  src/coll_gpu/staged_call.cpp src/coll_gpu/staged_call.h \
  src/coll_gpu/stock.cpp src/coll_gpu/stock.h \
  src/coll_gpu/track.cpp src/coll_gpu/track.h \
  src/coll_gpu/watchdog.cpp src/coll_gpu/watchdog.h

bin_PROGRAMS = collgpu
collgpu_LDADD = libengine.a $(UCX_LIBS) $(HWLOC_LIBS) $(MPI_LIBS) -ldl
collgpu_SOURCES = \
  src/tools/application.cpp src/tools/application.h \
  src/tools/bench.cpp \
  src/tools/bench_buffers.h \
  src/tools/bench_case.cpp src/tools/bench_case.h \
  src/tools/bench_options.cpp src/tools/bench_options.h \
  src/tools/bench_table.cpp src/tools/bench_table.h \
  src/tools/binding.cpp src/tools/binding.h \
  src/tools/collectives.cpp src/tools/collectives.h \
  src/tools/commands.h \
  src/tools/component.cpp src/tools/component.h \
  src/tools/exec.cpp \
  src/tools/info.cpp \
  src/tools/main.cpp \
  src/tools/nccl_peer.cpp src/tools/nccl_peer.h \
  src/tools/options.cpp src/tools/options.h \
  src/tools/plan.cpp \
  src/tools/timing.cpp src/tools/timing.h \
  src/tools/tune.cpp \
  src/tools/workload.cpp src/tools/workload.h

SUFFIXES = .cu .fatbin
.cu.fatbin:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -std=c++20 -fmad=false -I$(srcdir)/src -ccbin $(lastword $(CXX)) \
	  $(nvcc_warnings) $(NVCC_ARCH_FLAGS) $(NVCCFLAGS) -Xfatbin=-compress-all -fatbin $< -o $@
src/kernels/kernel.fatbin: $(addprefix src/kernels/,access.h copy.h interpreter.h launch.h pack.h portability.h reduction.h)
src/kernels/image.$(OBJEXT): src/kernels/kernel.fatbin
src/tools/application.$(OBJEXT): src/tools/application_kernel.fatbin
CLEANFILES = src/kernels/kernel.fatbin src/tools/application_kernel.fatbin

# It may lie among Open MPI's own files.
uninstall-hook:
	-rmdir '$(DESTDIR)$(helpdir)'

dist_man_MANS = docs/collgpu.1
dist_doc_DATA = CHANGELOG.md LICENSE README.md
manualdir = $(docdir)/docs
dist_manual_DATA = docs/allreduce.svg docs/architecture.md docs/clusters.md docs/installation.md docs/limits.md \
  docs/performance.md docs/slurm.md docs/testing.md docs/troubleshooting.md docs/usage.md
slurmdir = $(pkgdatadir)/slurm
dist_slurm_DATA = contrib/slurm/check-out.sbatch contrib/slurm/mpirun.sbatch \
  contrib/slurm/mps.sbatch contrib/slurm/srun.sbatch
examplesdir = $(pkgdatadir)/examples
dist_examples_DATA = examples/Makefile examples/cg.cu examples/common.h examples/density.f90 \
  examples/gradients.py examples/transpose.cu
dist_pkgdata_SCRIPTS = scripts/plot

modulefiledir = $(datadir)/modulefiles
modulefile_DATA = contrib/coll-gpu
CLEANFILES += $(modulefile_DATA)
contrib/coll-gpu: contrib/modulefile.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|@version[@]|$(PACKAGE_VERSION)|' \
	  -e 's|@open_mpi_version[@]|$(open_mpi_version)|' -e 's|@bindir[@]|$(bindir)|' \
	  -e 's|@mandir[@]|$(mandir)|' -e 's|@componentdir[@]|$(componentdir)|' $< >$@

EXTRA_DIST = src/kernels/kernel.cu src/tools/application_kernel.cu \
  benchmarks contrib/modulefile.in contrib/spack pyproject.toml scripts .clang-format .clang-tidy

include tests/tests.am

# clang-tidy, for scripts/lint. Most of its time goes into the system's headers, so it takes the C++
# files of a program as one. The emulator brings in the code of the kernels.
tidy_programs = tests_mpi_tests tests_unit_tests libengine_a mca_coll_gpu_so collgpu tests_emulator_libcuda_so_1
tidy: $(addsuffix .tidy,$(tidy_programs) $(sort $(filter %.c,$(SOURCES))))
tidy_with = clang-tidy --quiet --config-file=$(srcdir)/.clang-tidy $(1) -- $(DEFS) $(tests_unit_tests_CPPFLAGS) $(2) 2>/dev/null
$(addsuffix .tidy,$(tidy_programs)): %.tidy:
	printf '#include "%s" // NOLINT\n' $(filter %.cpp,$($*_SOURCES)) >$@.cpp
	$(call tidy_with,$@.cpp,-std=c++20 -fopenmp-simd)
%.c.tidy: %.c
	$(call tidy_with,$<,)
CLEANFILES += *.tidy.cpp
.PHONY: tidy
