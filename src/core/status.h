/* Making a status. */
#ifndef GPUK_CORE_STATUS_H
#define GPUK_CORE_STATUS_H

#include "core/base.h"

static inline gpuk_status gpuk_impl_ok(void) {
    const gpuk_status status = {GPUK_OK, 0, -1, -1, ""};
    return status;
}

__attribute__((format(printf, 1, 2))) static inline gpuk_status
gpuk_impl_message(const char *format, ...) {
    gpuk_status status = gpuk_impl_ok();
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(status.message, sizeof status.message, format, arguments);
    va_end(arguments);
    return status;
}

static inline gpuk_status gpuk_impl_with_code(gpuk_code code, gpuk_status status) {
    status.code = code;
    return status;
}

/* In two steps, since compilers and analysers cannot follow the code through a variadic call. */
#define gpuk_impl_error(code, ...) gpuk_impl_with_code(code, gpuk_impl_message(__VA_ARGS__))

/* Returns GPUK_BAD_ARGUMENT from the enclosing function unless the condition holds. */
#define GPUK_IMPL_REQUIRE(condition, ...)                                                          \
    do {                                                                                           \
        if (!(condition)) return gpuk_impl_error(GPUK_BAD_ARGUMENT, __VA_ARGS__);                  \
    } while (0)

/* Returns a failed status from the enclosing function. */
#define GPUK_IMPL_TRY(expression)                                                                  \
    do {                                                                                           \
        const gpuk_status gpuk_impl_tried = (expression);                                          \
        if (gpuk_impl_tried.code != GPUK_OK) return gpuk_impl_tried;                               \
    } while (0)

/* Says that `what`, a limit or a buffer, must grow to `needed` bytes. */
static inline gpuk_status gpuk_impl_too_small(const char *what, uint64_t given, uint64_t needed) {
    gpuk_status status = gpuk_impl_error(
        GPUK_NO_MEMORY, "%s is %llu bytes, but %llu (%.1f MB) are needed", what,
        (unsigned long long)given, (unsigned long long)needed, (double)needed / 1e6);
    status.bytes_needed = needed;
    return status;
}

#endif
