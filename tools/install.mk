PREFIX ?= /usr/local
# Not every shell expands the tilde in PREFIX=~/.local.
INSTALL_PREFIX = $(if $(filter ~/%,$(firstword $(PREFIX))),$(HOME)$(PREFIX:~%=%),$(PREFIX))
# After `sudo make install` the old manifest is root's.
INSTALL = umask 022; rm -f $(BUILD)/install_manifest.txt; \
	cmake --install $(BUILD) --prefix "$(INSTALL_PREFIX)"

.PHONY: install uninstall package

# Sonde works without an agent, so one that cannot be built here is left out. Under sudo none is
# begun: that would leave root's files in the user's checkout.
install: all
	@for agent in $(WITH_COMPILER); do \
		if [ -O . ]; then \
			$(MAKE) --no-print-directory static-$$agent || rm -f $(BUILD)/static-$$agent/sonde; \
		elif [ -f $(BUILD)/static-$$agent/sonde ]; then \
			cmake --build $(BUILD)/static-$$agent --target sonde || exit; \
		fi; \
	done
	@$(INSTALL)
	@for agent in $(AGENTS); do \
		[ -f $(BUILD)/static-$$agent/sonde ] || \
			echo "Left out: the agent for --remote to $$agent. 'make agents' builds it."; \
	done

# A trial installation gives the files, since the manifest is only that of the latest prefix.
uninstall: all
	@set -e; trial=$$(mktemp -d); trap 'rm -rf "$$trial"' EXIT; \
	(export DESTDIR=$$trial; $(INSTALL)) >/dev/null; \
	find "$$trial" ! -type d -printf '%P\0' | xargs -0 -I {} rm -fv "$(DESTDIR)/{}"; \
	find "$$trial" -mindepth 1 -depth -type d -regex '.*/\(lib[^/]*\|include\|doc\)/sonde\(/.*\)?' \
		-printf '%P\0' | xargs -0 -I {} rmdir "$(DESTDIR)/{}" 2>/dev/null || true

package:
	@tools/deps.sh build cross package
	@$(MAKE) --no-print-directory all agents
	cd $(BUILD) && umask 022 && cpack
