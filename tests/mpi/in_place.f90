! Collectives through Fortran's bindings, with its types and its MPI_IN_PLACE, on GPU memory.
program in_place
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none

  interface
    integer(c_int) function cu_init(flags) bind(c, name="cuInit")
      import
      integer(c_int), value :: flags
    end function
    integer(c_int) function cu_count(devices) bind(c, name="cuDeviceGetCount")
      import
      integer(c_int) :: devices
    end function
    integer(c_int) function cu_retain(context, device) bind(c, name="cuDevicePrimaryCtxRetain")
      import
      type(c_ptr) :: context
      integer(c_int), value :: device
    end function
    integer(c_int) function cu_set(context) bind(c, name="cuCtxSetCurrent")
      import
      type(c_ptr), value :: context
    end function
    integer(c_int) function cu_allocate(address, bytes) bind(c, name="cuMemAlloc_v2")
      import
      type(c_ptr) :: address
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function cu_copy(to, from, bytes, stream) bind(c, name="cuMemcpyAsync")
      import
      type(c_ptr), value :: to, from, stream
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function cu_wait(stream) bind(c, name="cuStreamSynchronize")
      import
      type(c_ptr), value :: stream
    end function
  end interface

  integer, parameter :: n = 10000
  complex(c_double_complex), target :: host(n)
  complex(c_double_complex), pointer :: device(:)
  type(c_ptr) :: context, address
  integer :: rank, ranks, devices, request, error, i
  integer :: ones(n), starts(n), types(n)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call check(cu_init(0))
  call check(cu_count(devices))
  call check(cu_retain(context, mod(rank, devices)))
  call check(cu_set(context))
  call check(cu_allocate(address, c_sizeof(host)))
  call c_f_pointer(address, device, [n])

  call fill()
  call MPI_Allreduce(MPI_IN_PLACE, device, 2 * n, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call expect([(cmplx(i * ranks, ranks * (ranks - 1) / 2, c_double), i = 1, n)])

  call fill()
  call MPI_Iscan(MPI_IN_PLACE, device, n, MPI_DOUBLE_COMPLEX, MPI_SUM, MPI_COMM_WORLD, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call expect([(cmplx(i * (rank + 1), rank * (rank + 1) / 2, c_double), i = 1, n)])

  call fill()
  ones = 1
  starts = [(16 * i, i = 0, n - 1)]
  types = MPI_DOUBLE_COMPLEX
  call MPI_Ialltoallw(MPI_IN_PLACE, ones, starts, types, device, ones, starts, types, &
                      MPI_COMM_WORLD, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call expect([(cmplx(rank + 1, i - 1, c_double), i = 1, ranks)])

  call MPI_Finalize(error)

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status /= 0) error stop "a CUDA call failed"
  end subroutine

  subroutine fill()
    host = [(cmplx(i, rank, c_double), i = 1, n)]
    call check(cu_copy(address, c_loc(host), c_sizeof(host), c_null_ptr))
    call check(cu_wait(c_null_ptr))
  end subroutine

  subroutine expect(values)
    complex(c_double_complex), intent(in) :: values(:)
    call check(cu_copy(c_loc(host), address, c_sizeof(host), c_null_ptr))
    call check(cu_wait(c_null_ptr))
    if (any(abs(host(:size(values)) - values) > 0)) error stop "a result is wrong"
  end subroutine

end program
