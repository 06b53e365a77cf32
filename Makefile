# The front door. CMake and Ninja do the building.
BUILD ?= build
# The distribution's interpreter is the one that sees the packages of `make deps`.
PYTHON ?= /usr/bin/python3
CONFIGURE = cmake -S . -G Ninja --log-level=WARNING
# What is fetched goes into the user's cache, or into the build tree for a user without a home.
export XDG_CACHE_HOME := $(or $(XDG_CACHE_HOME),$(shell test -w "$$HOME" && echo "$$HOME/.cache"),$\
	$(abspath $(BUILD))/cache)

.PHONY: all checked deps demo test sanitized test-sanitized lint format bench clean

all:
	@test -f $(BUILD)/build.ninja || $(CONFIGURE) -B $(BUILD)
	@cmake --build $(BUILD)

# The same tree, with the tests and with warnings as errors.
checked:
	@$(CONFIGURE) -B $(BUILD) -DSONDE_TESTS=ON -DSONDE_WERROR=ON
	@cmake --build $(BUILD)

deps:
	@tools/deps.sh

demo:
	@tools/deps.sh build demo
	@$(MAKE) --no-print-directory all
	$(BUILD)/sonde record -o $(BUILD)/demo.data -- \
		sqlite3 :memory: -init bench/workloads/sqlite.sql .quit
	$(BUILD)/sonde report -i $(BUILD)/demo.data --limit 20

test: deps
	@$(MAKE) --no-print-directory checked $(WITH_COMPILER:%=static-%) \
		$(if $(shell command -v apt-get),guests)
	ctest -j 2 --test-dir $(BUILD) --output-on-failure
	SONDE_BUILD=$(BUILD) $(PYTHON) -m pytest -q -n 3 --dist loadfile

# Built with clang, so that CI sees the warnings of both compilers.
sanitized:
	@$(CONFIGURE) -B $(BUILD)/sanitized -DCMAKE_C_COMPILER=clang -DSONDE_TESTS=ON \
		-DSONDE_WERROR=ON -DSONDE_SANITIZE=address,undefined
	@cmake --build $(BUILD)/sanitized

test-sanitized: deps
	@$(MAKE) --no-print-directory sanitized
	ctest -j 2 --test-dir $(BUILD)/sanitized --output-on-failure
	SONDE_BUILD=$(BUILD)/sanitized SONDE_SANITIZED=1 $(PYTHON) -m pytest -q -n 3 --dist loadfile \
		$(SANITIZED_TESTS:%=tests/test_%.py)

# clang-tidy needs the headers that the build generates.
lint: checked
	@PYTHON=$(PYTHON) tools/lint.sh $(BUILD)

format:
	@git ls-files -co --exclude-standard '*.c' '*.h' '*.cc' ':!bench/workloads' | \
		xargs clang-format -i

bench: deps
	@tools/deps.sh optional/bench
	@$(MAKE) --no-print-directory checked
	SONDE_BUILD=$(BUILD) $(PYTHON) bench/run.py $(ONLY)

clean:
	rm -rf $(BUILD)

include $(wildcard tools/*.mk)
