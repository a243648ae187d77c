# The commands for working on blocktensor. Each installs what it needs, inside the checkout.

PYTHON ?= python3

# The Python extension uses the stable ABI, so it needs no interpreter to build and links to none.
export PYO3_NO_PYTHON = 1
export PYO3_BUILD_EXTENSION_MODULE = 1

# Under `make --jobs`, these would point cargo to a job server that it cannot reach.
unexport MAKEFLAGS MFLAGS

TARGET = $(or $(CARGO_TARGET_DIR),target)
# Cargo names a shared library as the system does. Python wants `.so` on every Unix.
LIBRARY_SUFFIX = $(if $(filter Darwin,$(shell uname -s)),dylib,so)

FUZZ_CHECK = --manifest-path fuzz/Cargo.toml --target-dir $(TARGET) --no-default-features

# Tests

.PHONY: test test-rust test-python test-fuzz test-s3 test-azure test-integrations test-release

test: test-rust test-python test-fuzz

test-rust:
	cargo test --locked --workspace --all-features

test-python: develop
	cd python && ../.venv/bin/pytest -q

test-fuzz: fuzz/Cargo.lock
	cargo check $(FUZZ_CHECK)

# The tests that need an S3 server, which the script installs and runs on loopback.
test-s3: develop
	scripts/with-s3.sh cargo test --locked --workspace --all-features --tests -- --ignored on_s3
	cd python && ../scripts/with-s3.sh ../.venv/bin/pytest -q tests/test_docs.py -k on_s3

# The suite that every backend passes, against an emulator of Azure Blob Storage on loopback.
test-azure:
	scripts/with-azure.sh cargo test --locked --workspace --all-features --tests -- --ignored on_azure

# The tests against the real PyTorch, TensorFlow, Dask and Ray. They download several gigabytes, so CI leaves them out.
test-integrations: develop .venv-integrations/ready
	cd python && ../scripts/with-s3.sh ../.venv-integrations/bin/pytest -q integrations

# Uses the last commit in every way that it can be installed, holds it against the first release, and checks it for ARM.
test-release: develop
	PYTHON=$(PYTHON) scripts/test-release.sh
	scripts/test-compatibility.sh
	scripts/test-platforms.sh

# Lints

.PHONY: lint lint-rust lint-python lint-fuzz

lint: lint-rust lint-python lint-fuzz

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-features --all-targets -- -D warnings
	cargo clippy --locked -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --all-features --no-deps --lib

lint-python: .venv/ready
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	cd python && ../.venv/bin/mypy

lint-fuzz: fuzz/Cargo.lock
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy $(FUZZ_CHECK) -- -D warnings

# Long runs

.PHONY: soak fuzz

# Runs the crash simulator for far longer than `make test` does. CRASH_SEED picks the first seed.
CRASHES ?= 200000
soak:
	CRASHES=$(CRASHES) cargo test --locked --release --features testing,compression --test crash random::what -- --nocapture
	EVERY_STEP=1 GROUP_SEEDS=500 cargo test --locked --release --features testing,compression --test crash -- groups:: replicas:: repairs::

# Runs each fuzz target for FUZZ_SECONDS; `make -j` runs several at once. An input that fails is kept in fuzz/artifacts.
FUZZ_SECONDS ?= 300
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard fuzz/targets/*.rs)))
fuzz: $(FUZZ_TARGETS:%=fuzz-%)

fuzz-%: .tools/bin/cargo-fuzz fuzz/Cargo.lock
	.tools/bin/cargo-fuzz run --sanitizer none --codegen-units 16 $* -- \
		-max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=4096 -print_final_stats=1

# Benchmarks. For those in Python, ARGS=--help lists the options.

.PHONY: bench bench-host bench-peers bench-everyday bench-compression bench-computing bench-xarray bench-cells bench-replicas bench-growth bench-s3 bench-package

# Measures each operation beside its limit on this machine.
bench:
	cargo bench --locked --bench report

# Measures a host's durable transfers beside redb.
bench-host:
	cargo bench --locked --bench host

# Measures the Python package beside TensorStore, Zarr, TileDB and HDF5.
bench-peers: bench-package
	.venv-bench/bin/python benches/peers/compare.py --dir target $(ARGS)

# Measures common NumPy-style work, each kind beside another way to do it.
bench-everyday: bench-package
	.venv-bench/bin/python benches/everyday/main.py --dir target $(ARGS)

# Measures each setting of compression beside Zarr, Blosc2 and pcodec.
bench-compression: bench-package
	.venv-bench/bin/python benches/compression.py --dir target $(ARGS)

# Measures reductions, formulas and products beside a loop over HDF5 and Dask on Zarr.
bench-computing: bench-package
	.venv-bench/bin/python benches/computing.py --dir target $(ARGS)

# Measures selections through xarray beside Zarr in three chunkings.
bench-xarray: bench-package
	.venv-bench/bin/python benches/xarray_sel.py --dir target $(ARGS)

# Measures reading cells beside a backed .h5ad file.
bench-cells: bench-package
	.venv-bench/bin/python benches/cells.py --dir target $(ARGS)

# Measures a sync beside a durable copy of the files.
bench-replicas: bench-package
	.venv-bench/bin/python benches/replicas.py --dir target $(ARGS)

# Measures time and memory at ten times the size.
bench-growth: bench-package
	.venv-bench/bin/python benches/growth.py --dir target $(ARGS)

# Measures it beside TensorStore on an S3 server on loopback, and counts what it stores and requests.
bench-s3: bench-package
	scripts/with-s3.sh .venv-bench/bin/python benches/s3/compare.py $(ARGS)
	scripts/with-s3.sh .venv-bench/bin/python benches/s3/costs.py

bench-package: .venv-bench/ready
	.venv-bench/bin/pip install --quiet --disable-pip-version-check ./python

# Set-up

.PHONY: develop

# Makes `import blocktensor` work in .venv, with an unoptimised build. `--workspace` and `--examples` give the
# dependencies the features that they have in the Rust tests, so that none is compiled twice.
develop: .venv/ready
	cargo build --locked --workspace --all-features --lib --examples
	install $(TARGET)/debug/lib_native.$(LIBRARY_SUFFIX) python/blocktensor/_native.abi3.so

define make_environment
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
endef

define link_checkout
	$(@D)/bin/python scripts/register-checkout.py
endef

.venv/ready: python/requirements-dev.txt
	$(make_environment)
	$(link_checkout)
	touch $@

.venv-integrations/ready: python/integrations/requirements.txt
	$(make_environment)
	$(link_checkout)
	touch $@

.venv-bench/ready: benches/requirements.txt
	$(make_environment)
	touch $@

.tools/bin/cargo-fuzz:
	cargo install --locked --debug --root .tools --version 0.13.2 cargo-fuzz

# The fuzz crate starts from the root's lock file, so that it tests the same versions and shares their builds.
fuzz/Cargo.lock: Cargo.lock
	cp $< $@
