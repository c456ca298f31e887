#!/bin/sh
# usage: cuda_file.sh SET 'TYPES'
# Prints a kernel set's file of cuda/, with only the lines for those types and those that take none.
set -eu
file=cuda/gpuk_$1.cu
if [ ! -f "$file" ]; then
    echo "SET is \"$1\", but must be one of:" $(ls cuda | sed 's/^gpuk_//; s/\.cu$//') >&2
    exit 1
fi
awk -v types="$2" '
    BEGIN {
        gsub(/,/, " ", types)
        for (i = split(types, names, " "); i > 0; i--) {
            sub(/^float$/, "f32", names[i]); sub(/^double$/, "f64", names[i])
            sub(/^half$/, "f16", names[i]); sub(/^bfloat16$/, "bf16", names[i])
            wanted[names[i]] = 1
        }
    }
    /^GPUK_/ { type = $0; gsub(/^[^(]*\((bayesian_blocks_dp_)?|[,)].*$/, "", type) }
    type != "" && !(type in known) { known[type] = 1; list = list " " type }
    type == "" || types == "" || type in wanted { print }
    END {
        for (name in wanted)
            if (!(name in known) && (list != "" || name !~ /^f(32|64)$/)) {
                print FILENAME " has no type " name "; it has" (list == "" ? " no choice of types" : list) > "/dev/stderr"
                exit 1
            }
    }' "$file"
