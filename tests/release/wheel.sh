# pip builds the package from its sdist, and the wheel runs outside the checkout, with or without CUDA.
python=$GPUK_BUILD/venv/bin/python
test -x "$python" || { echo 'run make deps first'; exit 77; }
(cd "$GPUK" && "$python" -B -m hatchling build --target sdist --directory "$OLDPWD")
test -z "$(tar -tzf gpuk-*.tar.gz | grep -E '_header\.py|\.so$')"
CUDA=0 CC=clang CFLAGS=-O0 CPPFLAGS=-DGPUK_NO_DISPATCH \
    "$python" -m pip wheel --no-build-isolation --no-deps --no-index --no-cache-dir gpuk-*.tar.gz
"$python" -m pip install --no-deps --no-index --target site gpuk-*-py3-none-linux_*.whl
test -f site/gpuk/py.typed

cat > app.py <<'END'
import sys

for optional in "anndata scipy matplotlib networkx tqdm torch typing_extensions".split():
    sys.modules[optional] = None
import gpuk

edges = gpuk.network([[0, 0, 0], [0, 0, 1], [1, 2, 0], [1, 2, 1]], method="mi", discretizer="binarize", progress=True)
assert "/site/gpuk/" in gpuk.__file__ and edges.round(9).values[0].tolist() == [0, 1, 1]
END
PYTHONPATH=site "$python" app.py
cp "$GPUK_BUILD/libgpuk.so" site/gpuk/ # What a wheel holds where nvcc is found.
PYTHONPATH=site "$python" app.py
