#!/usr/bin/env bash
# Set-up that tools/run, tools/test and tools/lint share. Standard output is left to the caller.
# Run by itself, it installs the packages that `pip install .` needs.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
default_model=hf:HuggingFaceTB/SmolLM2-135M-Instruct
PATH=$PATH:/usr/local/cuda/bin  # NVIDIA's installers leave it off.

build_packages=(
  ca-certificates cmake ffmpeg flatbuffers-compiler g++ ninja-build pkg-config
  libabsl-dev libbenchmark-dev libcli11-dev libcurl4-openssl-dev libedit-dev
  libflatbuffers-dev libgmock-dev libgtest-dev libhwy-dev libpcre2-dev
  libssl-dev libutf8proc-dev libxxhash-dev nlohmann-json3-dev glslc libvulkan-dev
  zlib1g-dev
)
# Boost's versions conflict, and any will do.
[[ -e /usr/include/boost/beast.hpp ]] || build_packages+=(libboost-dev)
python_packages=(python3-dev python3-venv)

say() { echo "isofuse: $*" >&2; }

# install_packages NAME...: installs those that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "no apt-get here; assuming that the equivalents of these are installed: $*"
    return
  fi
  local name missing=() as_root=()
  for name; do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$name" 2>/dev/null) =~ (^| )installed ]] ||
      missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { say "as root, run: apt-get install ${missing[*]}"; exit 1; }
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  # Standard input may hold the prompt.
  "${as_root[@]}" apt-get update -qq </dev/null >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" </dev/null >&2
}

# python_environment NAME REQUIREMENT...: makes .cache/NAME a virtual environment that has those.
python_environment() {
  local venv=$root/.cache/$1
  install_packages python3-venv
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

# Makes .cache/wheel, which can build the Python package.
wheel_environment() {
  local requirements
  install_packages "${python_packages[@]}"
  mapfile -t requirements < <(python3 -c 'import sys, tomllib
print(*tomllib.load(sys.stdin.buffer)["build-system"]["requires"], sep="\n")' <"$root/pyproject.toml")
  python_environment wheel "${requirements[@]}"
}

# configure [CMAKE_OPTION...]: sets up build/, or changes its options.
configure() {
  install_packages "${build_packages[@]}"
  (cd "$root" && cmake --preset release --log-level=WARNING "$@" </dev/null >&2)
}

# Prints this machine's supported GPUs as a list for CMAKE_CUDA_ARCHITECTURES.
local_gpus() {
  { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } |
    awk '/^[0-9]+\.[0-9]$/ && $1 >= 8 { print $1 * 10 ($1 == 9 ? "a" : "") }' |
    sort -u | paste -sd ';'
}

# Keeps a build/ that exists. A new one gets kernels only for the GPUs that are here, since each
# architecture is a pass of nvcc.
prepare() {
  if [[ -f $root/build/build.ninja ]]; then
    install_packages "${build_packages[@]}"
  elif ! command -v nvcc >/dev/null; then
    say "no CUDA toolkit, so building without CUDA"
    configure
  elif [[ -z $(local_gpus) ]]; then
    say "no supported NVIDIA GPU, so building without CUDA; to add it: cmake build -DISOFUSE_CUDA=ON"
    configure -DISOFUSE_CUDA=OFF
  else
    configure -DCMAKE_CUDA_ARCHITECTURES="$(local_gpus)"
  fi
}

# build TARGET: says nothing if it is up to date.
build() {
  if [[ $(ninja -C "$root/build" -n "$1") != *"no work to do"* ]]; then
    say "building $1"
    ninja -C "$root/build" -j "$(nproc)" "$1" </dev/null >&2
  fi
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
  install_packages "${build_packages[@]}" "${python_packages[@]}"
fi
