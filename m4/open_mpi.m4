# Finds Open MPI 4.1 and its internal headers. Sets MPI_CPPFLAGS and MPI_LIBS.
AC_DEFUN([COLLGPU_CHECK_OPEN_MPI], [
  AC_ARG_VAR([MPICC], [mpicc of the Open MPI to build for])
  AC_PATH_PROG([MPICC], [mpicc])
  AS_IF([test -z "$MPICC"],
    [AC_MSG_ERROR([mpicc was not found. Install libopenmpi-dev, or set MPICC.])])

  AC_MSG_CHECKING([the version of Open MPI])
  open_mpi_version=`$MPICC --showme:version 2>&1 | sed -n 's/.*Open MPI \(@<:@^ @:>@*\).*/\1/p'`
  AC_MSG_RESULT([${open_mpi_version:-not Open MPI}])
  AS_CASE([$open_mpi_version], [4.1.*], [],
    [AC_MSG_ERROR([coll-gpu needs Open MPI 4.1. Set MPICC to the mpicc of one.])])

  MPI_CPPFLAGS="-DOMPI_SKIP_MPICXX"
  for folder in `$MPICC --showme:incdirs`; do
    MPI_CPPFLAGS="$MPI_CPPFLAGS -isystem $folder"
  done
  MPI_LIBS=`$MPICC --showme:link`
  AC_SUBST([MPI_CPPFLAGS])
  AC_SUBST([MPI_LIBS])

  saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $MPI_CPPFLAGS"
  AC_CHECK_HEADER([ompi/communicator/communicator.h], [],
    [AC_MSG_ERROR([this Open MPI lacks its internal headers. Use the distribution's libopenmpi-dev, or an Open MPI configured --with-devel-headers.])],
    [@%:@include <ompi_config.h>])
  CPPFLAGS=$saved_CPPFLAGS
])
