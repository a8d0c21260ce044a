#!/usr/bin/env bash
# Plays docs/guides/regression-hunt.md in a scratch folder. With --no-gpu it leaves out the timings.
set -euo pipefail
mode=${1:-}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$(dirname "$0")"/{CMakeLists.txt,bench.cu} "$scratch"
cd "$scratch"

show() {
  [[ $mode == --no-gpu && $1 == *compare* ]] && return
  echo "\$ $1"
  eval "$1" 2>&1
}
commit() { git -c user.name=example -c user.email=example@example.invalid commit -qm "$1"; }

git init -q && git add . && commit "Add the benchmark"
buildkit build >/dev/null 2>&1
sed -i 's/BLOCK 256/BLOCK 128/; s/UNROLL 1 /UNROLL 2 /; s/REGISTERS 64/REGISTERS 32/' CMakeLists.txt
show "buildkit why"
buildkit build >/dev/null 2>&1
git add . && commit "Tune for occupancy"

show "buildkit log"
show "buildkit compare HEAD~1 HEAD --metric '(.*) ms' -- bench"
show "buildkit diff HEAD~1 HEAD"
show "buildkit log HEAD --label tuned"
[[ $mode == --no-gpu ]] && exit
for undo in BLOCK=256 UNROLL=1 REGISTERS=64; do
  buildkit build -D "$undo" --label "$undo" >/dev/null 2>&1
done
show "buildkit compare tuned BLOCK=256 UNROLL=1 REGISTERS=64 --metric '(.*) ms' -- bench"
