"""Spack's recipe. It builds the checkout that it lies in: spack repo add contrib/spack"""

from pathlib import Path

from spack import spack_version_info
from spack.package import (
    AutotoolsPackage,
    CudaPackage,
    Executable,
    conflicts,
    depends_on,
    variant,
    version,
)


class CollGpu(AutotoolsPackage, CudaPackage):
    """An Open MPI component that runs collectives on GPU buffers."""

    git = Path(__file__).resolve().parents[4].as_uri()
    version("main", branch="main")

    variant("cuda", default=True, description="Build with CUDA")
    conflicts("~cuda", msg="coll-gpu needs CUDA")

    if spack_version_info >= (0, 23):
        depends_on("c", type="build")
        depends_on("cxx", type="build")
    depends_on("autoconf", type="build")
    depends_on("automake", type="build")
    depends_on("libtool", type="build")  # Spack's own autoreconf step asks for it.
    depends_on("pkgconfig", type="build")
    depends_on("cuda@12:", type="build")
    depends_on("hwloc@2.1:")
    depends_on("openmpi@4.1:5.0", type=("build", "link", "run"))
    depends_on("ucx@1.13:")

    def configure_args(self) -> list[str]:
        mpicc = self.spec["openmpi"].prefix.bin.mpicc
        arguments = [f"MPICC={mpicc}", f"--with-cuda={self.spec['cuda'].prefix}"]
        if "none" not in (archs := self.spec.variants["cuda_arch"].value):
            arguments.append("--with-cuda-archs=" + ",".join(archs))
        folders = Executable(mpicc)("--showme:incdirs", output=str).split()
        if not any(Path(folder, "ompi/communicator").exists() for folder in folders):
            source = self.spec["openmpi"].package.stage[0]
            source.create()
            source.fetch()
            source.check()
            arguments.append(f"--with-open-mpi-source={source.archive_file}")
        return arguments
