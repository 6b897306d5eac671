# Finds nvcc and cuda.h. Sets NVCC, NVCC_ARCH_FLAGS and CUDA_CPPFLAGS. Nothing links against CUDA.
AC_DEFUN([COLLGPU_CHECK_CUDA], [
  AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR], [the CUDA toolkit @<:@that of nvcc@:>@])])
  AC_ARG_WITH([cuda-archs],
    [AS_HELP_STRING([--with-cuda-archs=LIST], [GPUs to compile for; the newest also gets PTX @<:@80,90@:>@])],
    [], [with_cuda_archs=80,90])
  AC_ARG_VAR([NVCCFLAGS], [further flags for nvcc])

  AS_CASE([$with_cuda], [""|yes], [cuda_path="$PATH:/usr/local/cuda/bin"], [cuda_path="$with_cuda/bin"])
  AC_PATH_PROG([NVCC], [nvcc], [], [$cuda_path])
  AS_IF([test -z "$NVCC"],
    [AC_MSG_ERROR([nvcc was not found. Pass --with-cuda=DIR, or run scripts/quickstart, which fetches a toolkit.])])

  # nvcc may be a link or a wrapper, so ask it where its headers are. Debian's names none, because
  # they are the system's.
  cuda_headers=`"$NVCC" --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^.. INCLUDES="-I\(@<:@^"@:>@*\)".*/\1/p'`
  CUDA_CPPFLAGS=${cuda_headers:+-isystem $cuda_headers}
  AC_SUBST([CUDA_CPPFLAGS])
  saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
  AC_CHECK_HEADER([cuda.h], [], [AC_MSG_ERROR([cuda.h was not found where $NVCC looks. Pass --with-cuda=DIR.])])
  AC_CHECK_HEADER([nvtx3/nvToolsExt.h], [], [AC_MSG_ERROR([this CUDA toolkit lacks the headers of NVTX. Install its cuda-nvtx package.])])
  CPPFLAGS=$saved_CPPFLAGS

  AC_MSG_CHECKING([for which GPUs to compile])
  known_archs=`"$NVCC" --list-gpu-code | xargs`
  cuda_archs=
  for arch in `AS_ECHO(["$with_cuda_archs"]) | tr ',; A-Z' '\n\n\na-z' | sed 's/^sm_//; s/\.//' | sort -nu`; do
    AS_CASE([" $known_archs "], [*" sm_$arch "*], [],
      [AC_MSG_ERROR([--with-cuda-archs names "$arch", but this nvcc knows only $known_archs])])
    NVCC_ARCH_FLAGS="$NVCC_ARCH_FLAGS -gencode=arch=compute_$arch,code=sm_$arch"
    cuda_archs="${cuda_archs:+$cuda_archs }sm_$arch"
  done
  AS_IF([test -z "$cuda_archs"], [AC_MSG_ERROR([--with-cuda-archs is empty. Give a list such as 80,90.])])
  AC_SUBST([NVCC_ARCH_FLAGS], ["$NVCC_ARCH_FLAGS -gencode=arch=compute_$arch,code=compute_$arch"])
  AC_MSG_RESULT([$cuda_archs])
])
