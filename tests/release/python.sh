# NVRTC compiles the sets that the CuPy example loads, and ctypes can call the shared library.
command -v nvcc || { echo 'nvcc is not installed'; exit 77; }
cuda=$(dirname "$(realpath "$(command -v nvcc)")")/..
cp "$GPUK"/gpuk.h "$GPUK"/gpuk_kernels.cuh .
cc -I"$cuda/include" "$GPUK/tests/release/nvrtc.c" -L"$cuda/lib64" -Wl,-rpath,"$cuda/lib64" -lnvrtc -o nvrtc
for set in bayesian_blocks metrics bce aggregate survival; do
    LD_LIBRARY_PATH=$cuda/lib64 ./nvrtc "$GPUK/cuda/gpuk_$set.cu" >> all.ptx
done
for kernel in $(grep -oP 'kernel\("\w+", "\K\w+' "$GPUK/examples/cupy_kernels.py"); do grep -q "entry $kernel(" all.ptx; done

python=python3
python3 -c 'import numpy' || python=/usr/bin/python3
$python "$GPUK/examples/ctypes_network.py" "$GPUK_BUILD/libgpuk.so"
