"""Times allreduces of CuPy arrays through mpi4py. The arguments are sizes in bytes."""

import sys

import cupy
from mpi4py import MPI

WARM_UP, STEPS = 3, 20

world = MPI.COMM_WORLD
for size in map(int, sys.argv[1:]):
    share = cupy.full(size // 8, world.rank + 1, cupy.float64)
    total = cupy.zeros_like(share)
    cupy.cuda.Device().synchronize()
    for step in range(-WARM_UP, STEPS):
        if step == 0:
            start = MPI.Wtime()
        world.Allreduce(share, total)
    taken = MPI.Wtime() - start
    if (total.get() != world.size * (world.size + 1) // 2).any():
        sys.exit("wrong")
    if world.rank == 0:
        print(f"{taken * 1e6 / STEPS:.1f} us per step")
