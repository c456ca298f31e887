# gpuk.h alone builds a CPU program, with either compiler and with each switch.
cp "$GPUK/gpuk.h" "$GPUK/tests/release/app.c" .
strict="-pedantic -Wall -Wextra -Werror"
families="NETWORK SURVIVAL METRICS BCE AGGREGATE"
only() { for family in $families; do [ "$family" = "$1" ] || printf -- '-DGPUK_NO_%s ' "$family"; done; }

# Each compiler optimises one copy of what the program calls. Elsewhere clang does not optimise, and
# gcc, which would whatever the flags, only checks.
for compiler in cc clang; do
    $compiler -O2 -std=c99 $strict -DGPUK_STATIC -DGPUK_NO_DISPATCH app.c -lm -pthread
    ./a.out
done
compile() { cc -std=c99 $strict -fsyntax-only "$@"; clang -std=c99 $strict -DGPUK_NO_DISPATCH -c "$@"; }

# As C++, and from a second file in C.
printf '#include "gpuk.h"\n#define GPUK_IMPLEMENTATION\n#include "gpuk.h"\n#include "gpuk.h"\n' > twice.cpp
for standard in c++11 c++20; do g++ -std=$standard $strict -fsyntax-only twice.cpp; done
clang++ -std=c++20 $strict -DGPUK_NO_DISPATCH -c twice.cpp
cc -DLINKED app.c twice.o -lstdc++ -lm -pthread
./a.out
test -z "$(nm -g --defined-only twice.o | grep -vE ' (gpuk_|DW\.ref|_ZSt)')"

# With hidden symbols and the user's own GPUK_API, a library exports the same calls, in C or C++.
calls() { nm --defined-only "$@" | awk '$2 == "T" && $3 ~ /gpuk_/ {print $3}'; }
for language in c c++; do
    clang -x $language $strict -shared -fPIC -fvisibility=hidden -DGPUK_API='__attribute__((visibility("default")))' \
        -DGPUK_NO_DISPATCH twice.cpp -o own.so
    test "$(calls -D own.so)" = "$(calls twice.o)"
done

# Every macro has the prefix, apart from the one that OpenCL's header asks for.
test -z "$(grep -E '^# *define ' gpuk.h | grep -vE 'define (GPUK_|gpuk_|CL_TARGET_OPENCL_VERSION )')"

# Private to one file, without threads, and with another allocator.
compile -DGPUK_STATIC -DGPUK_NO_THREADS -DOWN_ALLOCATOR app.c
test "$(nm -g --defined-only app.o | awk '{print $3}')" = main
test -z "$(nm -u app.o | grep -E 'pthread| malloc| free')"
cc app.o -lm
./a.out

for family in $families; do
    compile $(only "$family") app.c
    cc app.o -lm -pthread
    ./a.out
    test "$family" = NETWORK || test -z "$(nm app.o | grep gpuk_network)"
done

if cc -ffast-math -fsyntax-only app.c 2> errors; then exit 1; fi
grep -q 'needs NaN' errors
