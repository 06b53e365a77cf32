# The linter and the type checker of web/, installed into the build tree from the lock file.
WEB_TOOLS = $(BUILD)/web-tools/installed

$(WEB_TOOLS): web/package.json web/package-lock.json
	@command -v npm >/dev/null || tools/deps.sh optional/node
	@echo "Installing eslint and typescript into $(@D)"
	@mkdir -p $(@D)
	@cp $^ $(@D)
	@cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@

lint: $(WEB_TOOLS)
