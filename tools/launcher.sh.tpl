#!/usr/bin/env bash
# Starts the pinned Python on this target's runfiles and pins, and on nothing of the host's.
set -euo pipefail
runfiles=$(cd "${TEST_SRCDIR:-$0.runfiles}" && pwd)

export PYTHONPATH=$runfiles
python=
for marker in %MARKERS%; do
  pin=$(dirname "$(readlink -f "$runfiles/atenforge/$marker")")
  [[ -d $pin/site ]] && PYTHONPATH+=:$pin/site && PATH=$pin/site/bin:$PATH
  [[ -d $pin/env ]] && PATH=$PATH:$pin/env/bin
  [[ -z $python && -x $pin/env/bin/python ]] && python=$pin/env
done

unset PYTHONHOME PYTHONSTARTUP
export PYTHONNOUSERSITE=1 PYTHONSAFEPATH=1 PYTHONDONTWRITEBYTECODE=1 ORT_DISABLE_TELEMETRY=1
# A wheel that is imported first would load the host's C++ library, which may be too old for conda's torch.
[[ -e $python/lib/libstdc++.so.6 ]] && export LD_PRELOAD=$python/lib/libstdc++.so.6
if [[ -n ${TEST_TARGET:-} ]]; then
  # Bazel runs tests side by side.
  export OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 HOME=$TEST_TMPDIR
  # Large samples reuse memory, and don't wait for fresh pages.
  export MALLOC_MMAP_THRESHOLD_=$((1 << 25)) MALLOC_TRIM_THRESHOLD_=$((1 << 30))
else
  cd "${BUILD_WORKING_DIRECTORY:-.}"
fi
exec "$python/bin/python" -m %MODULE% %ARGUMENTS% "$@"
