#!/bin/sh
# Run every linter and type checker. The argument is a configured build directory.
set -eu
cd "$(dirname "$0")/.."
build=$1
python=${PYTHON:-python3}

files() {
    git ls-files -co --exclude-standard -- "$@" ':!bench/workloads'
}

files '*.c' '*.h' '*.cc' | xargs clang-format --dry-run --Werror
files '*.py' | xargs "$python" -m flake8
files 'tools/*.py' 'bench/*.py' | xargs "$python" -m mypy --cache-dir "$build/mypy"
files '*.sh' .ci/run | xargs shellcheck
"$python" tools/check_layers.py
web_tools=$(realpath "$build/web-tools/node_modules")
NODE_PATH=$web_tools "$web_tools/.bin/eslint" --max-warnings 0 --config web/eslint.cjs web/*.js
"$web_tools/.bin/tsc" --project web
# The tests compile their own programs, which are therefore not in the compilation database.
python_headers=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
files 'tests/programs/*.c' 'docs/*.c' |
    xargs -r -P "$(nproc)" -I {} clang-tidy --quiet {} -- -D_GNU_SOURCE -Iinclude \
        -isystem "$python_headers" 2>"$build/tidy.log"
files '*.c' ':!tests/programs' ':!docs' ':!*.bpf.c' |
    xargs -P "$(nproc)" -n 8 clang-tidy --quiet -p "$build" 2>"$build/tidy.log"
echo "lint: clean"
