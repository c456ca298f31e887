/* gpuk's CUDA kernels and their launchers. MIT licence.
 *
 * Including this file compiles nothing: each GPUK_..._KERNELS line, as in the files of cuda/, makes
 * one set of kernels and the `_cuda` calls that gpuk.h declares for it. NVRTC sees only the
 * kernels.
 */
#ifndef GPUK_KERNELS_CUH
#define GPUK_KERNELS_CUH

#include "gpuk.h"

#include "core/array.h"
#include "core/columns.cuh"
#include "core/grid.cuh"
#include "core/math.h"
#include "core/reduce.cuh"
#ifndef __CUDACC_RTC__
#include "core/choose.h"
#include "core/device.cuh"
#include "core/sort.h"
#endif

#ifndef GPUK_NO_AGGREGATE
#include "aggregate/kernels.cuh"
#endif
#ifndef GPUK_NO_BCE
#include "bce/kernels.cuh"
#endif
#ifndef GPUK_NO_NETWORK
#include "network/kernels.cuh"
#endif
#ifndef GPUK_NO_SURVIVAL
#include "survival/kernels.cuh"
#endif

#ifndef GPUK_NO_METRICS
#include "metrics/kernels.cuh"
#endif

#endif
