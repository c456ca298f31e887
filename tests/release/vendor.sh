# The two headers and a file of cuda/ compile with one nvcc line, and the sets link into a C program.
test -n "$CUDA_LIB" || { echo 'this build has no CUDA'; exit 77; }
cp "$GPUK"/gpuk.h "$GPUK"/gpuk_kernels.cuh "$GPUK"/tests/release/{vendor.c,app.cpp} .
libraries="-L$CUDA_LIB -lcudart_static -lstdc++ -lm -pthread"

# The build has compiled every set, so only a shortened one and a user's own are compiled here.
cp "$GPUK_BUILD"/obj/cuda/*.o .
make -C "$GPUK" cuda-file SET=bce TYPES=f32 OUTPUT="$PWD/gpuk_bce.cu"
make -C "$GPUK" cuda-file SET=metrics TYPES='f32 f16_u8' OUTPUT="$PWD/two_types.cu"
test "$(grep GPUK_BCE gpuk_bce.cu)" = 'GPUK_BCE_KERNELS(f32, float)'
test "$(grep -c GPUK_ two_types.cu)" = 4
if make -C "$GPUK" cuda-file SET=bce TYPES=f128 OUTPUT="$PWD/no.cu"; then exit 1; fi
nvcc -c -DGPUK_NO_NETWORK -DGPUK_NO_METRICS gpuk_bce.cu

# That file may hold the CPU code too.
{
    sed 's/"gpuk.h"/"gpuk_kernels.cuh"/' app.cpp
    echo 'GPUK_DECLARE_CLASSIFICATION(f32_i16, float, short)'
    echo 'GPUK_CLASSIFICATION_KERNELS(f32_i16, float, short)'
} > own.cu
nvcc -Werror all-warnings -DGPUK_STATIC -DGPUK_NO_DISPATCH -c own.cu
cc own.o $libraries
./a.out
objcopy --localize-symbol=main own.o gpuk_own.o

sets=$(ls gpuk_*.o | sed 's/^gpuk_//; s/\.o$//')
run() {
    cc -std=c99 -I"$CUDA_INCLUDE" $(printf -- '-DSET_%s ' "$@") vendor.c $(printf 'gpuk_%s.o ' "$@") $libraries
    ./a.out
}
for set in $sets; do run "$set"; done
run $sets # If all link together, any two do.

# The weak symbols are C++ templates, which merge.
test -z "$(nm -gC --defined-only gpuk_*.o | grep -E ' [TDBR] ' | grep -vE ' (gpuk_|bayesian_blocks_dp_|__device_stub__)')"
