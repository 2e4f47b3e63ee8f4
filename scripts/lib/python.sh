# shellcheck shell=bash
# Finding, or naming the packages of, a Python that can build vmtune's virtual environment.

PYTHON_NAMES=(python3 python3.13 python3.12 python3.11 python3.14)

is_recent_python() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

# libvirt-python is compiled, so the headers count too.
find_python() {
    local name
    for name in "${PYTHON_NAMES[@]}"; do
        if is_recent_python "$name" && "$name" -c 'import ensurepip, os, sys, sysconfig, venv
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    return 1
}

offers_recent_python() {
    case $(package_manager) in
    apt) apt-cache show "$1-venv" 2>/dev/null | grep -E '^Version: 3\.(1[1-9]|[2-9][0-9])' >/dev/null ;;
    dnf) dnf -q repoquery --qf '%{version}\n' "$1-devel" | grep -E '^3\.(1[1-9]|[2-9][0-9])' >/dev/null ;;
    *) true ;;
    esac
}

install_python() {
    local name
    [ "$(package_manager)" != apt ] || refresh_apt
    for name in "${PYTHON_NAMES[@]}"; do
        offers_recent_python "$name" || continue
        case $(package_manager) in
        dnf) install_packages "$name" "$name-devel" ;;
        pacman) install_packages python ;;
        *) install_packages "$name-venv" "$name-dev" ;;
        esac
        return
    done
    fail "this distribution offers no Python 3.11 or later" "Install one with pyenv or uv, and put it on PATH."
}
