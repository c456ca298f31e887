# NVRTC compiles the sets that the CuPy example loads, and ctypes can call the shared library.
test -n "$CUDA_LIB" || { echo 'this build has no CUDA'; exit 77; }
cp "$GPUK"/gpuk.h "$GPUK"/gpuk_kernels.cuh .
cc -I"$CUDA_INCLUDE" "$GPUK/tests/release/nvrtc.c" -L"$CUDA_LIB" -lnvrtc -o nvrtc
for set in bayesian_blocks metrics bce aggregate survival; do
    types=f32
    test $set != bayesian_blocks || types=
    make -C "$GPUK" cuda-file SET=$set TYPES=$types OUTPUT="$PWD/set.cu"
    LD_LIBRARY_PATH=$CUDA_LIB ./nvrtc set.cu >> all.ptx
done
for kernel in $(grep -oP 'kernel\("\w+", "\K\w+' "$GPUK/examples/cupy_kernels.py"); do grep -q "entry $kernel(" all.ptx; done

python=python3
python3 -c 'import numpy' || python=/usr/bin/python3
$python "$GPUK/examples/ctypes_network.py" "$GPUK_BUILD/libgpuk.so"
