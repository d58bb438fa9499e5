# shellcheck shell=sh
# What ci/arm and ci/windows share. They run on Debian on x86-64, and need micromamba.
#
# The caller sets `name`, and runs in the checkout. Everything is kept in .venv-NAME, so that a
# second run builds only what has changed.
root=$PWD
home=$root/.venv-${name:?}
prefix=$home/python
python_version=3.12
PATH=$root/.venv/bin:$PATH
unset PYTHONDONTWRITEBYTECODE

command -v micromamba >/dev/null || {
    echo "ci/$name needs micromamba, to fetch conda-forge's Python for that platform." >&2
    exit 1
}
ci/setup test

install_from_debian() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# install_python CONDA_PLATFORM
install_python() {
    [ -d "$prefix/conda-meta" ] ||
        MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY=false micromamba create --quiet --yes --no-pyc \
            --prefix "$prefix" --platform "$1" --override-channels --channel conda-forge \
            "python=$python_version"
}

# build_wheel WHEEL_PLATFORM, with the cross compiler in CC, CFLAGS and LDSHARED
build_wheel() {
    mkdir -p "$home/source"
    rm -rf "$home/source/dpplc" "$home/dist"
    find "$home/source" -path '*/build/lib.*' -type f ! -name '*.so' -delete
    git ls-files -z --cached --others --exclude-standard dpplc ./*.* |
        tar --null --files-from - --ignore-failed-read -cf - | tar -C "$home/source" -xf -
    _PYTHON_HOST_PLATFORM=$1 python -m build --wheel --no-isolation --outdir "$home/dist" \
        "$home/source" >"$home/build.log" 2>&1 || {
        cat "$home/build.log" >&2
        exit 1
    }
}

# install_wheel UV_PLATFORM SITE_PACKAGES
install_wheel() {
    uv pip install --quiet --python-platform "$1" --python-version $python_version --target "$2" \
        --only-binary :all: --reinstall-package dpplc "$(ls "$home"/dist/*.whl)[test]"
}

# run_tests PYTHON [PYTEST ARGUMENTS], away from the source, after exchanging models both ways
run_tests() {
    emulated=$1
    shift
    rm -rf "$home/tests"
    mkdir "$home/tests"
    cp -R README.md pyproject.toml benchmarks ci docs tests "$home/tests"
    cd "$home/tests" || exit
    python ci/exchange.py save x86-64-linux
    "$emulated" ci/exchange.py check x86-64-linux
    "$emulated" ci/exchange.py save "$name"
    python ci/exchange.py check "$name"
    "$emulated" -m pytest --quiet "$@"
}
