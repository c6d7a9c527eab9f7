#!/usr/bin/env bash
# Starts Python on this target's runfiles and pins, and on nothing of the host's; or, with --config=own_python, the
# user's Python on the runfiles. That also runs on macOS, so keep to bash 3.2.
set -euo pipefail
runfiles=$(cd "${TEST_SRCDIR:-$0.runfiles}" && pwd)
root=$runfiles/atenforge
export PYTHONPATH=$runfiles
python=

fail() {
  echo "$1" >&2
  exit 1
}

# Usage: folder_of MARKER. A remote worker has the pin only as an archive.
folder_of() {
  local pin
  pin=$(dirname "$(readlink -f "$root/$1")")
  if [[ -d $pin/env || -d $pin/site ]]; then
    echo "$pin"
  elif [[ -e $root/tools/remote/unpack ]]; then
    "$root/tools/remote/unpack" "$(basename "$(dirname "$1")")"
  else
    fail "The files of $1 are missing. On a remote worker, tests need --config=workers."
  fi
}

use_pins() {
  local marker pin
  export LD_PRELOAD=
  for marker in "$@"; do
    pin=$(folder_of "$marker")
    [[ ! -d $pin/site ]] || PYTHONPATH=$PYTHONPATH:$pin/site PATH=$pin/site/bin:$PATH
    [[ ! -d $pin/env ]] || PATH=$PATH:$pin/env/bin
    if [[ -z $python && -x $pin/env/bin/python ]]; then
      python=$pin/env/bin/python
      # A wheel that is imported first would load the host's C++ library, which may be too old for conda's torch.
      [[ ! -e $pin/env/lib/libstdc++.so.6 ]] || LD_PRELOAD="$pin/env/lib/libstdc++.so.6 $LD_PRELOAD"
    fi
    if [[ -e $pin/env/lib/libvulkan_lvp.so ]]; then
      # Only the loader, since the libraries beside it would shadow torch's. It finds the driver in its own folder.
      LD_PRELOAD="$LD_PRELOAD $pin/env/lib/libvulkan.so.1"
      export VK_DRIVER_FILES=$root/third_party/lavapipe.json VK_LOADER_LAYERS_DISABLE='~all~' LP_NUM_THREADS=1
    fi
  done
}

use_own_python() {
  python=${ATENFORGE_PYTHON:-}
  [[ $python == /* && -f $python && -x $python ]] ||
    fail "Set ATENFORGE_PYTHON to the absolute path of your environment's python. It is '$python'."
  PATH=$(dirname "$python"):$PATH
}

%CHOOSE_PYTHON%

unset PYTHONHOME PYTHONSTARTUP
export PYTHONNOUSERSITE=1 PYTHONSAFEPATH=1 PYTHONDONTWRITEBYTECODE=1 ORT_DISABLE_TELEMETRY=1
set -- "$python" -m %MODULE% %ARGUMENTS% ${1+"$@"} %LAST_ARGUMENTS%
if [[ -z ${TEST_TARGET:-} ]]; then
  cd "${BUILD_WORKING_DIRECTORY:-.}"
  exec "$@"
fi

# Bazel runs tests side by side.
export OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 HOME=$TEST_TMPDIR
# Large samples reuse memory, and don't wait for fresh pages.
export MALLOC_MMAP_THRESHOLD_=$((1 << 25)) MALLOC_TRIM_THRESHOLD_=$((1 << 30))
"$@"
# Bazel 7 names this file but never looks for it, and a remote cache goes by the exit status alone.
[[ ! -e ${TEST_PREMATURE_EXIT_FILE:-} ]] || fail "The process exited before its tests had finished."
