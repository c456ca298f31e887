/* An array whose type is known only at run time. */
#ifndef GPUK_CORE_ARRAY_API_H
#define GPUK_CORE_ARRAY_API_H

#include "core/types.h"

/* Packed values, aligned as their type needs. Each is read as the nearest double. */
typedef struct gpuk_array {
    const void *values;
    gpuk_type type; /* Default: GPUK_FLOAT32. */
} gpuk_array;

#endif
