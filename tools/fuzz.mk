# libFuzzer on each parser in turn: make fuzz [ONLY="config jit"] [SECONDS=300]
SECONDS = 300

.PHONY: fuzz
fuzz:
	@tools/deps.sh build fuzz
	@$(CONFIGURE) -B $(BUILD)/fuzz -DCMAKE_C_COMPILER=clang \
		-DSONDE_SANITIZE=address,undefined,fuzzer-no-link
	@cmake --build $(BUILD)/fuzz --target sonde sonde-fuzz sonde-sampler sonde-heap
	SONDE_BUILD=$(BUILD)/fuzz $(PYTHON) tests/fuzz_seeds.py $(BUILD)/fuzz/seeds
	@fuzz/run.sh $(BUILD)/fuzz $(SECONDS) $(ONLY)

# The tests that keep each of the recorder's threads busy, under TSan.
THREAD_TESTS = \
	test_record.py::test_threads_have_their_own_names_and_roots \
	test_record.py::test_kept_and_lost_samples_add_up \
	test_jobs.py \
	test_stopping.py::test_a_signal_finishes_the_file_and_leaves_nothing_running \
	test_stopping.py::test_a_closed_pipe_ends_the_recording \
	test_targets.py::test_recording_lasts_until_the_last_target_ends \
	test_config.py::test_sources_share_one_recording \
	test_config.py::test_polled_counts_add_up \
	test_config.py::test_enqueued_footprint \
	test_config.py::test_a_process_whose_maps_hang \
	test_signal_engine.py::test_follows_threads_forks_execs_and_libraries \
	test_signal_engine.py::test_samples_that_find_no_room_are_counted \
	test_daemon.py::test_sessions_rotate_into_files_that_stand_alone \
	test_daemon.py::test_a_session_that_cannot_write_fails_alone
RACES = $(abspath $(BUILD))/threads/races

.PHONY: threads test-threads
threads:
	@$(CONFIGURE) -B $(BUILD)/threads -DCMAKE_C_COMPILER=clang -DSONDE_SANITIZE=thread
	@cmake --build $(BUILD)/threads --target sonde sonde-sampler

# Reports go to files, as a test may expect a failure or kill the recorder.
test-threads: deps
	@$(MAKE) --no-print-directory threads
	@rm -rf $(RACES) && mkdir $(RACES)
	@TSAN_OPTIONS="log_path='$(RACES)/report'" SONDE_BUILD=$(BUILD)/threads SONDE_SANITIZED=1 \
		$(PYTHON) -m pytest -q -n 3 $(THREAD_TESTS:%=tests/%); \
		status=$$?; ! grep -rh '' $(RACES) && exit $$status
