#!/bin/bash
# usage: run.sh NAME...    Runs tests/release/NAME.sh as a new user would: in an empty folder.
# A script sees the checkout as $GPUK, and exits with 77 to say that it skipped.
export GPUK=$PWD
unset MAKEFLAGS MAKELEVEL BUILD CUDA
passed=0 failed=0 skipped=0
for name in "$@"; do
    folder=$(mktemp -d)
    (cd "$folder" && bash -euo pipefail -x "$GPUK/tests/release/$name.sh") > "$folder.log" 2>&1
    case $? in
    0) passed=$((passed + 1)) ;;
    77) skipped=$((skipped + 1)) && echo "skipped $name: $(grep -v '^+' "$folder.log" | tail -n 1)" ;;
    *) failed=$((failed + 1)) && echo "FAILED $name" && tail -n 40 "$folder.log" ;;
    esac
    rm -rf "$folder" "$folder.log"
done
echo "$*: $passed passed, $failed failed, $skipped skipped"
[ $failed = 0 ]
