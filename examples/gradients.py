"""Data-parallel gradient descent with mpi4py and CuPy.

Each layer's gradients are summed while the next layer's are computed. The argument is the number of
weights in a layer.
"""

import sys

import cupy
from mpi4py import MPI

LAYERS, WARM_UP, STEPS = 8, 5, 20

world = MPI.COMM_WORLD
local_rank = world.Split_type(MPI.COMM_TYPE_SHARED).rank
cupy.cuda.Device(local_rank % cupy.cuda.runtime.getDeviceCount()).use()
size = int(sys.argv[1]) if len(sys.argv) > 1 else 1 << 20
weights = [cupy.zeros(size, cupy.float32) for _ in range(LAYERS)]
gradients = [cupy.empty_like(layer) for layer in weights]

for step in range(-WARM_UP, STEPS):
    if step == 0:
        start = MPI.Wtime()
    requests = []
    for layer, gradient in zip(weights, gradients, strict=True):
        cupy.subtract(layer, world.rank, out=gradient)  # Each rank pulls towards its own number.
        cupy.cuda.get_current_stream().synchronize()
        requests.append(world.Iallreduce(MPI.IN_PLACE, gradient))
    for layer, gradient, request in zip(weights, gradients, requests, strict=True):
        request.Wait()
        layer -= 0.5 / world.size * gradient
cupy.cuda.get_current_stream().synchronize()
if world.rank == 0:
    print(f"{(MPI.Wtime() - start) * 1e6 / STEPS:.1f} us per step")

is_right = all(abs(layer.get() - (world.size - 1) / 2).max() < 1e-4 for layer in weights)
print("right" if is_right else "wrong")
sys.exit(0 if is_right else 1)
