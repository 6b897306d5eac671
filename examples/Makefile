# Builds the examples into the current folder: make -f PATH/examples/Makefile
source := $(dir $(lastword $(MAKEFILE_LIST)))
NVCC = nvcc
NVCCFLAGS = -O2 -arch=sm_80
CUDA_HOME ?= $(shell $(NVCC) --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^.. TOP=//p')
cuda_folders = -L$(CUDA_HOME)/lib64 -L$(CUDA_HOME)/lib

all: cg transpose density

%: $(source)%.cu $(source)common.h
	$(NVCC) -std=c++17 $(NVCCFLAGS) -DOMPI_SKIP_MPICXX $(addprefix -I,$(shell mpicc --showme:incdirs)) \
	  $< $(cuda_folders) $(addprefix -L,$(shell mpicc --showme:libdirs)) -lmpi -o $@

density: $(source)density.f90
	mpif90 -O2 $(FFLAGS) $< $(cuda_folders) -lcudart_static -lstdc++ -ldl -lrt -lpthread -o $@
