/* Open MPI's installed op.h includes this header, which it does not install. The macro appears only
 * in an inline function that we never call. */
#pragma once

#define OMPI_INT_2_FINT(value) ((MPI_Fint)(value))
