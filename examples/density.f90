! Each rank has its share of a density on a grid in device memory, and all need the sum, as in a
! particle-in-cell code. CUDA is called through its C interface, so any Fortran compiler will do.
! The argument is the number of grid points.
program density
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none

  interface
    integer(c_int) function cudaGetDeviceCount(count) bind(c, name="cudaGetDeviceCount")
      import
      integer(c_int) :: count
    end function
    integer(c_int) function cudaSetDevice(device) bind(c, name="cudaSetDevice")
      import
      integer(c_int), value :: device
    end function
    integer(c_int) function cudaMalloc(address, bytes) bind(c, name="cudaMalloc")
      import
      type(c_ptr) :: address
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function cudaMemcpy(to, from, bytes, kind) bind(c, name="cudaMemcpy")
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
      integer(c_int), value :: kind
    end function
  end interface

  integer, parameter :: warm_up = 10, steps = 100, any_direction = 4
  integer :: points = 64**3, rank, ranks, node, local_rank, gpus, step, i, error
  character(32) :: argument
  real(c_double), allocatable, target :: on_host(:)
  real(c_double), pointer :: share(:), total(:)
  real(c_double) :: start = 0

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, node, error)
  call MPI_Comm_rank(node, local_rank, error)
  call check(cudaGetDeviceCount(gpus))
  call check(cudaSetDevice(mod(local_rank, gpus)))
  call get_command_argument(1, argument)
  if (argument /= "") read (argument, *) points

  share => device_array()
  total => device_array()
  allocate (on_host(points))
  on_host(:) = [(real(i, c_double)*(rank + 1), i=1, points)]
  call check(cudaMemcpy(c_loc(share), c_loc(on_host), 8_c_size_t*points, any_direction))
  do step = 1 - warm_up, steps
    if (step == 1) start = MPI_Wtime()
    call MPI_Allreduce(share, total, points, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end do
  if (rank == 0) print "(f0.1, a)", (MPI_Wtime() - start)*1d6/steps, " us per step"

  call check(cudaMemcpy(c_loc(on_host), c_loc(total), 8_c_size_t*points, any_direction))
  if (any(on_host /= [(real(i, c_double)*ranks*(ranks + 1)/2, i=1, points)])) error stop "wrong"
  print "(a)", "right"
  call MPI_Finalize(error)

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status /= 0) error stop "a CUDA call failed"
  end subroutine

  function device_array()
    real(c_double), pointer :: device_array(:)
    type(c_ptr) :: address
    call check(cudaMalloc(address, 8_c_size_t*points))
    call c_f_pointer(address, device_array, [points])
  end function
end program
