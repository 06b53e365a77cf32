# py-spy is a peer in the benchmarks, from conda-forge. Without it, its figures are skipped.
PY_SPY_PREFIX = $(XDG_CACHE_HOME)/sonde/py-spy
export PATH := $(PATH):$(PY_SPY_PREFIX)/bin

.PHONY: py-spy
bench: py-spy
py-spy:
	@if ! command -v py-spy >/dev/null && command -v micromamba >/dev/null; then \
		echo "Installing: py-spy, from conda-forge, in $(PY_SPY_PREFIX)"; \
		micromamba create -y -q -p $(PY_SPY_PREFIX) -c conda-forge py-spy || \
			echo "Going on without it." >&2; \
	fi
