# The set-up that all the scripts share. They source it. Every step is safe to repeat.
#
#   PLAIT_CACHE          Python environments, models and lint results. Default: ~/.cache/plait.
#   PLAIT_BUILD_DIR      Where to build. Default: build/ in the checkout.
#   PLAIT_SKIP_INSTALL   If set, system packages are taken to be there.
#   PLAIT_DEBIAN_MIRROR  For archives that apt does not list yet. Default: Debian's own.
#
# shellcheck shell=bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
export PLAIT_CACHE=${PLAIT_CACHE:-$HOME/.cache/plait}
PLAIT_BUILD_DIR=$(realpath -m "${PLAIT_BUILD_DIR:-$root/build}")
export PLAIT_BUILD_DIR

# With these, a clone in another folder finds the objects that this one compiled.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1

mapfile -t build_packages < <(grep -v '^#' "$root/scripts/requirements/debian.txt")
build_packages+=(ccache libgtest-dev libgmock-dev python3-dev)
build_packages+=(libopenmpi-dev openmpi-bin) # Only the plug-in for several machines needs them.

# A Vulkan device for machines without a card (Mesa's lavapipe), and the layers that check our calls.
vulkan_test_packages=(mesa-vulkan-drivers vulkan-validationlayers)
test_packages=("${vulkan_test_packages[@]}")
test_packages+=(qemu-user)     # It stands in for processors that lack an instruction set.
test_packages+=(mlir-22-tools) # It writes MLIR's bytecode.
test_packages+=(make pkgconf)  # They build a project against the installed runtime.
test_packages+=(g++)           # The public headers must suit GCC too.

# shellcheck disable=SC2034
pytest_flags=(-q --numprocesses=logical --maxprocesses=8 --dist=loadfile)

debian_mirror=${PLAIT_DEBIAN_MIRROR:-http://deb.debian.org}
security_archive="deb $debian_mirror/debian-security bookworm-security main"

announce() { printf '\n== %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 2
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

is_debian_12() {
  grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

as_root() { if (($(id -u) == 0)); then "$@"; else sudo "$@"; fi; }

# Debian 12 has LLVM 22 only among its security updates. The installer and the container images list
# those, but debootstrap does not.
add_security_archive() {
  local suites list=/etc/apt/sources.list.d/bookworm-security.list
  # shellcheck disable=SC2016
  suites=$(apt-get indextargets --no-release-info --format '$(RELEASE)')
  [[ $suites != *bookworm-security* ]] || return 0
  announce "Adding Debian's security archive, which has LLVM 22, as $list"
  as_root tee "$list" >/dev/null <<<"$security_archive"
}

install_packages() {
  [[ -z ${PLAIT_SKIP_INSTALL:-} ]] || return 0
  local package missing=()
  for package; do
    if [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  is_debian_12 || die "packages are installed automatically only on Debian 12. Install your" \
    "system's equivalents of these, then run this again with PLAIT_SKIP_INSTALL=1: ${missing[*]}"
  if (($(id -u) != 0)) && ! command -v sudo >/dev/null; then
    die "there is no sudo. As root, run: apt-get install ${missing[*]}"
  fi
  local apt=(as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300
    -o Dpkg::Use-Pty=0)
  [[ ${missing[*]} != *-22* ]] || add_security_archive
  announce "Installing ${missing[*]}"
  # An unrelated source that is down fails the update, and need not stop the install.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# The CUDA driver's headers, and ptxas for the tests: a toolkit's, or else NVIDIA's own packages.
# cmake/Cuda.cmake looks in the same places. Without them the build leaves CUDA out.
fetch_cuda() {
  local place folder=$PLAIT_CACHE/cuda
  for place in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda "$folder/nvidia/cu13"; do
    if grep -qs PFN_cuGetProcAddress_v12000 "$place/include/cudaTypedefs.h" &&
      [[ -x $place/bin/ptxas ]]; then
      return 0
    fi
  done
  fetch_sources cuda CUDA
}

# fetch_sources NAME PART: the Python packages in requirements/NAME.txt, for their headers and the like.
# CMake looks in this folder, and leaves PART out without them.
fetch_sources() {
  local folder=$PLAIT_CACHE/$1 wanted=$root/scripts/requirements/$1.txt
  ! cmp -s "$wanted" "$folder/installed.txt" || return 0
  install_packages python3-venv ca-certificates
  announce "Fetching $1 into $folder"
  mkdir -p "$PLAIT_CACHE"
  {
    flock 9
    "$(PATH=/usr/bin:$PATH command -v python3)" -m venv "$folder-venv" &&
      "$folder-venv/bin/python" -m pip install --quiet --no-deps --upgrade --target "$folder" \
        -r "$wanted" >&2 && cp "$wanted" "$folder/installed.txt"
  } 9>"$folder.lock" || announce "That failed, so $2 will be left out"
}

# configure [PRESET FOLDER [CMAKE_FLAG...]]
configure() {
  local preset=${1:-default} folder=${2:-$PLAIT_BUILD_DIR}
  install_packages "${build_packages[@]}"
  [[ $preset != default && $preset != *-full ]] || fetch_sources nanobind "the Python package"
  fetch_sources dlpack DLPack
  # From then on, Ninja runs CMake again whenever it has to.
  if [[ ! -f $folder/build.ninja ]]; then
    fetch_cuda
    cmake -S "$root" -B "$folder" --preset "$preset" --log-level=WARNING "${@:3}" >&2
  fi
}

# build [TARGET...]: everything, if none is named.
build() {
  configure
  announce "Building ${*:-everything}"
  build_in "$PLAIT_BUILD_DIR" "$@"
}

# build_in FOLDER [TARGET...]
build_in() { ninja -C "$1" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "${@:2}" >&2; }

# Some tests need several cores to themselves, so test programs run one at a time.
run_ctest() { ctest --test-dir "$1" --output-on-failure --no-tests=error; }

# stage COMMAND...: every stage runs, whatever became of the others, so that one run shows all that is
# wrong. `summarise` then lists them, and fails if any did.
summary=() failed_stages=0
stage() {
  announce "Stage: $*"
  local start=$SECONDS verdict=ok
  # Not in a condition, where the shell would ignore -e inside the stage.
  set +e
  (set -e && "$@")
  (($? == 0)) || { verdict=FAILED && failed_stages=$((failed_stages + 1)); }
  set -e
  summary+=("$(printf '%-6s %5d s  %s' "$verdict" $((SECONDS - start)) "$*")")
}

summarise() {
  announce "Summary"
  printf '%s\n' "${summary[@]}"
  ((failed_stages == 0))
}
