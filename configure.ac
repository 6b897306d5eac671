AC_INIT([coll-gpu], [0.1.0])
AC_CONFIG_SRCDIR([src/coll_gpu/glue/component.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

COLLGPU_CHECK_OPEN_MPI
COLLGPU_CHECK_CUDA
PKG_CHECK_MODULES([UCX], [ucx >= 1.13], [],
  [AC_MSG_ERROR([UCX 1.13 or later was not found. Install libucx-dev, or add the folder of ucx.pc to PKG_CONFIG_PATH.])])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.1], [],
  [AC_MSG_ERROR([hwloc 2.1 or later was not found. Install libhwloc-dev, or add the folder of hwloc.pc to PKG_CONFIG_PATH.])])
PKG_CHECK_MODULES([GTEST], [gtest], [have_gtest=yes], [have_gtest=no])
AM_CONDITIONAL([HAVE_GTEST], [test "$have_gtest" = yes])

AC_ARG_WITH([component-dir],
  [AS_HELP_STRING([--with-component-dir=DIR], [where to install mca_coll_gpu.so; "open-mpi" for
    where every job of this Open MPI loads it @<:@LIBDIR/coll-gpu@:>@])],
  [], [with_component_dir='${pkglibdir}'])
AS_IF([test "$with_component_dir" = open-mpi], [with_component_dir=$open_mpi_component_dir])
AC_SUBST([componentdir], [$with_component_dir])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AM_CONDITIONAL([WERROR], [test "$enable_werror" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_ECHO(["
coll-gpu $PACKAGE_VERSION
  prefix      $prefix
  component   `echo "$with_component_dir" | sed 's|^${pkglibdir}|LIBDIR/coll-gpu|'`
  Open MPI    $open_mpi_version ($MPICC), internal headers $open_mpi_headers
  UCX         `$PKG_CONFIG --modversion ucx`
  hwloc       `$PKG_CONFIG --modversion hwloc`
  CUDA        $NVCC, for $cuda_archs and PTX
  GoogleTest  $have_gtest (only the tests need it)"])
