# The tests' ClickHouse server is unpacked, not installed: installing it would start a service.
CLICKHOUSE_ROOT = $(XDG_CACHE_HOME)/sonde/clickhouse

.PHONY: clickhouse
test bench: clickhouse
clickhouse: deps
	@if command -v apt-get >/dev/null && ! test -d $(CLICKHOUSE_ROOT)/usr; then \
		echo "Unpacking: clickhouse-server, in $(CLICKHOUSE_ROOT)"; \
		mkdir -p $(CLICKHOUSE_ROOT) && cd $(CLICKHOUSE_ROOT) && \
		apt-get download -qq clickhouse-server && dpkg -x clickhouse-server_*.deb . || \
			echo "Going on without it: its tests will be skipped." >&2; \
	fi
