#!/usr/bin/env bash
# Runs each target in fuzz/ for SECONDS. A target starts from the lines of examples/*.txt and from
# fuzz/seeds/TARGET, where a .txt file holds one seed a line, a .csv file one a row, and any other
# file is one seed.
# What it learns, and any input that breaks it, stays in build/fuzz/TARGET.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

if [[ $# != 1 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 SECONDS" >&2
  exit 2
fi

cmake --preset fuzz >/dev/null
for source in fuzz/*.cpp; do
  target=$(basename "$source" .cpp)
  cmake --build build/fuzz --target "fuzz_$target"
  folder=build/fuzz/$target
  mkdir -p "$folder/corpus"
  for seed in examples/*.txt "fuzz/seeds/$target"/*; do
    name=$folder/corpus/${seed//\//-}
    case $seed in
      *.txt) split -l 1 -a 5 "$seed" "$name-" ;;
      # A whole table is slow to try, and few mutations would fall on any one row.
      *.csv) awk -v name="$name-" 'NR == 1 { head = $0; next } { print head "\n" $0 > (name NR) }' "$seed" ;;
      *) cp "$seed" "$name" ;;
    esac
  done
  "build/fuzz/fuzz_$target" -max_total_time="$1" -timeout=10 -verbosity=0 -print_final_stats=1 \
    -artifact_prefix="$folder/" "$folder/corpus"
done
