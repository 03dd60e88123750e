# Shared by scripts/demo and scripts/test, which run it from the project's root.

# Makes .venv and installs a lock file into it, unless that very file is already installed.
# A second argument names a package to leave out.
install_python_packages() {
    local lock=$1 without=${2:-} python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "Xolo needs Python 3.11 or later. Install it, and name it in PYTHON." >&2
        exit 1
    fi
    [ -x .venv/bin/pip ] || "$python" -m venv .venv
    if ! cmp -s "$lock" ".venv/$lock"; then
        echo "Installing $lock into .venv" >&2
        grep -v "^$without==" "$lock" >.venv/wanted.txt
        .venv/bin/pip install --quiet --quiet --disable-pip-version-check \
            --requirement .venv/wanted.txt
        cp "$lock" ".venv/$lock"
    fi
}
