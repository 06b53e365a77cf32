# The tests of each language against every version in runtimes.txt, which come from conda-forge.
RUNTIMES = $(XDG_CACHE_HOME)/sonde/runtimes

.PHONY: test-runtimes
test-runtimes: deps checked
	@set -e; for spec in $$(cat tools/runtimes.txt); do \
		test -d "$(RUNTIMES)/$$spec/conda-meta" || \
			micromamba create -y -q -p "$(RUNTIMES)/$$spec" -c conda-forge "$$spec"; \
	done
	SONDE_BUILD=$(BUILD) SONDE_RUNTIMES=$(RUNTIMES) $(PYTHON) -m pytest -q -n 2 --dist loadfile \
		$(wildcard $(patsubst %,tests/test_%*.py,python jvm v8 go))
