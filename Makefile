PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-lowest lint bench

demo: .venv/installed
	$(BIN)/chanest demo $(ARGS)

test: .venv/installed-test
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder --durations 15 $(ARGS)

# The core of the tests, with each dependency at the lowest version that pyproject.toml allows.
LOWEST := .tools/lowest
CORE := tests/service/test_access.py tests/service/test_estimate.py tests/service/test_openapi.py \
	tests/service/cli/test_commands.py tests/models_store/test_backup.py tests/chanest/test_threads.py \
	tests/service/test_outages.py::test_a_finished_job_waits_for_a_read_only_database \
	tests/end_to_end/test_serve.py::test_an_odd_folder_on_a_read_only_system_and_the_log_of_changes
test-lowest: .venv/installed-test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		--requirements pyproject.toml --extra s3
	$(BIN)/uv pip install --quiet --python $(LOWEST) --editable . hypothesis pytest pytest-timeout pytest-xdist
	$(LOWEST)/bin/chanest --help > /dev/null
	$(LOWEST)/bin/pytest -n 2 --dist loadfile $(CORE) $(ARGS)

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# To renew constraints.txt, which pins every dependency by name and version:
# uv pip compile pyproject.toml --extra test --extra lint --no-header --no-annotate --python-version 3.11 -o constraints.txt
# Then put back the line of torch, which pins the GPU image too.
.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

# The pinned release of torch also has a small build for processors alone.
.venv/installed-sionna: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sionna]'
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
