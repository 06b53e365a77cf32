# OpenTelemetry's own protobuf classes judge the OTLP export. Without micromamba, that is skipped.
OTLP_PREFIX = $(XDG_CACHE_HOME)/sonde/otlp

.PHONY: otlp
deps: otlp
otlp:
	@if ! test -x $(OTLP_PREFIX)/bin/python && command -v micromamba >/dev/null; then \
		echo "Installing: opentelemetry-proto, from conda-forge, in $(OTLP_PREFIX)"; \
		micromamba create -y -q -p $(OTLP_PREFIX) -c conda-forge opentelemetry-proto=1.45 || \
			echo "Going on without it: its tests will be skipped." >&2; \
	fi
