#!/usr/bin/env bash
# Usage: run.sh BUILD_FOLDER [SECONDS [FUZZER...]]
# Runs each fuzzer for that long, or else for a few seeded rounds. Inputs that once failed go first.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export build=$1 seconds=${2:-} here
export ASAN_OPTIONS=allocator_may_return_null=1

fuzz() {
  local frozen=$here/../compatibility/format-1 digits=$here/../../docs/examples/digits
  local corpus=$build/corpus/$1 effort=(-max_total_time="$seconds") seeds=()
  case $1 in
  numpy) seeds=("$digits"/*.npy "$frozen"/{float-expected,operators-inputs}.npz) ;;
  params) seeds=("$frozen"/*.params) ;;
  plan)
    (cd "$build" && export PYTHONPATH=$here/../e2e &&
      python -c 'import decoder_harness as d; d.compile_decoder()' && mv model.plan decoder.plan &&
      python -c 'import sizes_harness as s; s.compile_everything_that_varies()')
    seeds=("$frozen"/*.plan "$build"/{decoder,model}.plan)
    ;;
  ranges) seeds=("$frozen"/*.csv) ;;
  symbol) seeds=("$frozen"/*.json) ;;
  esac
  if [ -z "$seconds" ]; then
    corpus=$build/quick/$1 effort=(-seed=1 -runs=3000)
    rm -rf "$corpus"
  fi
  mkdir -p "$corpus"
  shopt -s nullglob
  for seed in "${seeds[@]}" "$here/failed/$1"-*; do cp "$seed" "$corpus"; done
  if "$build/bin/fuzz-$1" "${effort[@]}" -timeout=60 -len_control=0 -artifact_prefix="$build/$1-" "$corpus" 2>"$corpus.log"; then
    echo "fuzz-$1: $(tail -n 1 "$corpus.log")"
  else
    grep -vE '^#[0-9]|NEW_FUNC' "$corpus.log" | tail -n 80 && return 1
  fi
}
export -f fuzz

fuzzers=("${@:3}")
[ $# -gt 2 ] || fuzzers=(kernel plan numpy params ranges symbol)
printf '%s\n' "${fuzzers[@]}" | xargs -P "$(nproc)" -n 1 bash -c 'fuzz "$0"'
