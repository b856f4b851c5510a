# What ./dev and .ci/run share: the packages that each job needs, and how they are installed.

build_packages=(g++ cmake ninja-build flatbuffers-compiler libflatbuffers-dev libfmt-dev libprotozero-dev
  libfast-float-dev libcli11-dev libstb-dev nlohmann-json3-dev rapidjson-dev libcsv-dev libzip-dev libjpeg-dev
  libpng-dev libwebp-dev libexif-dev libsndfile1-dev ccache)
python_packages=(python3-dev python3-venv)
test_packages=(libgmock-dev libgtest-dev libsimde-dev libbenchmark-dev pkg-config dpkg-dev file clang-19)
# For the report's tests. Ubuntu has Chromium only as a snap, and without one those tests are skipped.
test_packages+=(graphviz)
if grep -qsx ID=debian /etc/os-release && ! command -v chromium >/dev/null; then
  test_packages+=(chromium-headless-shell)
fi
# Generated C needs no C library, so neither compiler gets one.
firmware_packages=(gcc-arm-none-eabi qemu-system-arm)
rv32_packages=(gcc-riscv64-unknown-elf qemu-user)
# LLVM has the symbolizer, without which a finding shows only addresses.
sanitizer_packages=(clang-19 libclang-rt-19-dev llvm-19)
lint_packages=(clang-19 clang-format-19 clang-tidy-22)

show() {
  echo "+ $*" >&2
  "$@"
}

need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so nothing is installed. The build needs the equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep 'ok installed' >/dev/null || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing missing packages: ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  show "${as_root[@]}" apt-get update -qq
  show "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# need_requirements FILE [PACKAGE...] installs them into .venv, unless it has done so since FILE changed.
need_requirements() {
  local installed=.venv/${1//\//-}
  cmp -s "$1" "$installed" && return
  echo "Installing $* into .venv" >&2
  [[ -x .venv/bin/pip ]] || show python3 -m venv .venv
  show .venv/bin/python -m pip install --quiet --disable-pip-version-check -r "$@"
  cp "$1" "$installed"
}

# The plugin needs ONNX Runtime's headers, which neither Debian nor its wheel has.
need_onnxruntime_headers() {
  [[ -z ${REQUANT_ONNXRUNTIME:-} ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "The plugin for ONNX Runtime is left out: install micromamba, or set REQUANT_ONNXRUNTIME." >&2
    return
  fi
  export REQUANT_ONNXRUNTIME=$PWD/.cache/onnxruntime
  [[ -d $REQUANT_ONNXRUNTIME/include ]] ||
    show micromamba create -qy -p "$REQUANT_ONNXRUNTIME" -c conda-forge --no-deps 'onnxruntime-cpp=1.24.2=*cpu'
}

# build_preset PRESET [TARGET...]
build_preset() {
  show cmake --preset "$1" --log-level=WARNING >/dev/null
  show cmake --build --preset "$1" ${2:+--target} "${@:2}"
}
