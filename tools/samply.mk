# samply is a peer in the benchmarks and a judge of exports. Debian lacks it, and conda-forge has it.
# Without micromamba, what needs it is skipped.
SAMPLY_PREFIX = $(XDG_CACHE_HOME)/sonde/samply
export PATH := $(PATH):$(SAMPLY_PREFIX)/bin

.PHONY: samply
deps: samply
samply:
	@if ! command -v samply >/dev/null && command -v micromamba >/dev/null; then \
		echo "Installing: samply, from conda-forge, in $(SAMPLY_PREFIX)"; \
		micromamba create -y -q -p $(SAMPLY_PREFIX) -c conda-forge samply || \
			echo "Going on without it: its tests will be skipped." >&2; \
	fi
