# The Firefox Profiler judges its export in the tests, which skip that where npm is missing.
FIREFOX_PROFILER = $(BUILD)/firefox-profiler/node_modules/@firefox-devtools/profiler-cli/package.json

$(FIREFOX_PROFILER):
	@if command -v npm >/dev/null; then \
		echo "Installing: profiler-cli, from npm, in $(BUILD)/firefox-profiler"; \
		npm install --prefix $(BUILD)/firefox-profiler --ignore-scripts --no-audit --no-fund \
			--loglevel=error @firefox-devtools/profiler-cli@0.10.0 || \
			echo "Going on without it: its test will be skipped." >&2; \
	fi

test: $(FIREFOX_PROFILER)
