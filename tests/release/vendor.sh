# The two headers and any file of cuda/ compile with one nvcc line, and link into a C program.
command -v nvcc || { echo 'nvcc is not installed'; exit 77; }
cuda=$(dirname "$(realpath "$(command -v nvcc)")")/..
cp "$GPUK"/gpuk.h "$GPUK"/gpuk_kernels.cuh "$GPUK"/cuda/*.cu "$GPUK/tests/release/vendor.c" .

make -C "$GPUK" cuda-file SET=bce TYPES=f32 OUTPUT="$PWD/gpuk_bce.cu"
make -C "$GPUK" cuda-file SET=metrics TYPES='f32 f16_u8' OUTPUT="$PWD/gpuk_metrics.cu"
test "$(grep GPUK_ gpuk_bce.cu)" = 'GPUK_BCE_KERNELS(f32, float)'
if make -C "$GPUK" cuda-file SET=bce TYPES=f128 OUTPUT="$PWD/no.cu"; then exit 1; fi
printf '%s\n' '#include "gpuk_kernels.cuh"' 'GPUK_DECLARE_CLASSIFICATION(f32_i64, float, int64_t)' \
    'GPUK_CLASSIFICATION_KERNELS(f32_i64, float, int64_t)' > gpuk_own.cu

sets=$(ls gpuk_*.cu | sed 's/^gpuk_//; s/\.cu$//')
run() {
    cc -std=c99 -I"$cuda/include" $(printf -- '-DSET_%s ' "$@") vendor.c $(printf 'gpuk_%s.o ' "$@") \
        -L"$cuda/lib64" -lcudart_static -lstdc++ -lm -pthread
    ./a.out
}
for set in $sets; do
    nvcc -c "gpuk_$set.cu"
    run "$set"
done
run $sets # If all link together, any two do.

# The CPU code may live in a .cu file too.
printf '%s\n' '#define GPUK_IMPLEMENTATION' '#include "gpuk_kernels.cuh"' > both.cu
nvcc -Werror all-warnings -c both.cu
cc -DLINKED -I. "$GPUK/tests/release/app.c" both.o -L"$cuda/lib64" -lcudart_static -lstdc++ -lm -pthread
./a.out

# The weak symbols are C++ templates, which merge.
test -z "$(nm -gC --defined-only gpuk_*.o | grep -E ' [TDBR] ' | grep -vE ' (gpuk_|bayesian_blocks_dp_|__device_stub__)')"
