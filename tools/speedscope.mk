# speedscope judges its export in the tests, which skip that where npm is missing.
SPEEDSCOPE = $(BUILD)/speedscope/node_modules/speedscope/package.json

$(SPEEDSCOPE):
	@if command -v npm >/dev/null; then \
		echo "Installing: speedscope, from npm, in $(BUILD)/speedscope"; \
		npm install --prefix $(BUILD)/speedscope --ignore-scripts --no-audit --no-fund \
			--loglevel=error speedscope@1.25.0 || \
			echo "Going on without it: its test will be skipped." >&2; \
	fi

test: $(SPEEDSCOPE)
