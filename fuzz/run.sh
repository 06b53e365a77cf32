#!/bin/sh
# Run libFuzzer on the named targets, or on all: run.sh TREE SECONDS [TARGET...]
set -eu
tree=$(realpath "$1")
seconds=$2
shift 2
cd "$tree/seeds/inputs"
[ $# -gt 0 ] || set -- *
for target; do
    [ -d "$target" ] || { echo "There is no target $target, but there are:" * >&2; exit 2; }
done

cd ../files
TMPDIR=$(mktemp -d)
export TMPDIR UBSAN_OPTIONS=print_stacktrace=1
trap 'rm -rf "$TMPDIR"' EXIT
status=0
for target; do
    log=$tree/$target.log
    mkdir -p "$tree/corpus/$target" "$tree/findings"
    # The largest allocation that a format allows is a chunk of 64 MiB, in a vector that doubles.
    if SONDE_FUZZ_TARGET=$target "$tree/sonde-fuzz" -max_total_time="$seconds" -timeout=20 \
        -malloc_limit_mb=160 -print_funcs=0 -artifact_prefix="$tree/findings/$target-" \
        "$tree/corpus/$target" "../inputs/$target" >"$log" 2>&1
    then
        awk -v target="$target" '$2 == "DONE" {
            printf "%-11s no finding in %s runs, which took %s edges\n", target, substr($1, 2), $4
        }' "$log"
    else
        status=1
        input=$(sed -n 's/.*Test unit written to //p' "$log" | tail -n 1)
        grep -E '^SUMMARY|runtime error|^fuzz: ' "$log" || tail -n 5 "$log"
        echo "$target FAILED: the input is $input, and the log is $log"
    fi
done
exit $status
