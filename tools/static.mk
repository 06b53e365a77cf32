# The static agents, and the parts of the QEMU guests in which the tests run them.
AGENTS = x86_64 aarch64 arm
NATIVE := $(patsubst armv%,arm,$(shell uname -m))
ARCH ?= $(NATIVE)

TRIPLET_x86_64 = x86_64-linux-gnu
TRIPLET_aarch64 = aarch64-linux-gnu
TRIPLET_arm = arm-linux-gnueabihf
DEBIAN_x86_64 = amd64
DEBIAN_aarch64 = arm64
DEBIAN_arm = armhf
WITH_COMPILER = $(foreach agent,$(AGENTS),\
	$(if $(filter $(NATIVE),$(agent))$(shell command -v $(TRIPLET_$(agent))-gcc),$(agent)))

.PHONY: static agents guests $(AGENTS:%=static-%)

static: $(addprefix static-,$(filter $(AGENTS),$(ARCH)))
	$(if $^,,$(error ARCH must be one of: $(AGENTS)))

agents:
	@tools/deps.sh build cross
	@$(MAKE) --no-print-directory $(AGENTS:%=static-%)

# A tree is configured afresh when its settings change, as they do with the list of libraries.
$(AGENTS:%=static-%): static-%:
	@set -e; tree=$(BUILD)/$@; settings="-DSONDE_STATIC=ON -DCMAKE_BUILD_TYPE=Release"; \
	if [ $* != $(NATIVE) ]; then \
		command -v $(TRIPLET_$*)-gcc >/dev/null || \
			{ echo "$(TRIPLET_$*)-gcc is missing: run make agents" >&2; exit 1; }; \
		settings="$$settings -DCMAKE_TOOLCHAIN_FILE=cmake/toolchain/debian.cmake \
			-DSONDE_TRIPLET=$(TRIPLET_$*) \
			-DSONDE_SYSROOT=$$(tools/foreign.sh sysroot $(DEBIAN_$*))"; \
	fi; \
	if ! echo $$settings | cmp -s - $$tree/settings; then \
		rm -rf $$tree; $(CONFIGURE) -B $$tree $$settings; echo $$settings >$$tree/settings; \
	fi; \
	cmake --build $$tree --target sonde

guests:
	@tools/foreign.sh guest-amd64 amd64 >/dev/null
	@tools/foreign.sh guest-arm64 arm64 >/dev/null
