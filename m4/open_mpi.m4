# Finds Open MPI and its internal headers. Sets MPI_CPPFLAGS and MPI_LIBS.
AC_DEFUN([COLLGPU_CHECK_OPEN_MPI], [
  AC_ARG_VAR([MPICC], [mpicc of the Open MPI to build for])
  AC_ARG_VAR([OPEN_MPI_OPTIONS], [overrides the site's options when Open MPI's source is configured])
  AC_ARG_WITH([open-mpi-source], [AS_HELP_STRING([--with-open-mpi-source=TARBALL],
    [the source of the installed Open MPI, if that lacks its internal headers])])
  AC_PATH_PROG([MPICC], [mpicc])
  AS_IF([test -z "$MPICC"],
    [AC_MSG_ERROR([mpicc was not found. Load the site's Open MPI module, install libopenmpi-dev, or set MPICC.])])
  AC_PATH_PROG([OMPI_INFO], [ompi_info], [], [`dirname "$MPICC"`:$PATH])

  AC_MSG_CHECKING([the version of Open MPI])
  open_mpi_version=`$MPICC --showme:version 2>&1 | sed -n 's/.*Open MPI \(@<:@^ @:>@*\).*/\1/p'`
  AC_MSG_RESULT([${open_mpi_version:-not Open MPI}])
  AS_CASE([$open_mpi_version], [4.1.* | 5.0.*], [],
    [AC_MSG_ERROR([coll-gpu needs Open MPI 4.1 or 5.0. Set MPICC to the mpicc of one.])])
  open_mpi_component_dir=`"$OMPI_INFO" --path pkglibdir --parsable | sed 's/^path:pkglibdir://'`

  MPI_CPPFLAGS="-DOMPI_SKIP_MPICXX"
  for folder in `$MPICC --showme:incdirs`; do
    MPI_CPPFLAGS="$MPI_CPPFLAGS -isystem $folder"
  done
  open_mpi_headers=installed
  AS_IF([test -n "$with_open_mpi_source"], [
    open_mpi_headers="from $with_open_mpi_source"
    flags=`"$srcdir/scripts/open-mpi-headers" "$OMPI_INFO" "$with_open_mpi_source" open-mpi-headers $OPEN_MPI_OPTIONS` ||
      AC_MSG_ERROR([the internal headers of Open MPI could not be made; see above.])
    MPI_CPPFLAGS="$MPI_CPPFLAGS $flags"
  ])
  MPI_LIBS=`$MPICC --showme:link`
  AC_SUBST([MPI_CPPFLAGS])
  AC_SUBST([MPI_LIBS])
  AC_SUBST([open_mpi_version])

  saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $MPI_CPPFLAGS -I$srcdir/src/coll_gpu/compat"
  AC_CHECK_HEADER([ompi/communicator/communicator.h], [],
    [AC_MSG_ERROR([this Open MPI lacks its internal headers, or some of them. Download openmpi-$open_mpi_version.tar.bz2 from www.open-mpi.org, and add --with-open-mpi-source=openmpi-$open_mpi_version.tar.bz2.])],
    [@%:@include <ompi_config.h>])
  CPPFLAGS=$saved_CPPFLAGS
])
