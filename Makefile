# The commands for working on blocktensor. Each installs what it needs, inside the checkout.

.PHONY: test test-rust test-s3 lint lint-rust bench
.PHONY: develop test-python lint-python

PYTHON ?= python3

# The Python extension uses the stable ABI, so it needs no interpreter to build and links to none.
export PYO3_NO_PYTHON = 1
export PYO3_BUILD_EXTENSION_MODULE = 1

test: test-rust test-python

test-rust:
	cargo test --locked --workspace --all-features

test-python: develop
	cd python && ../.venv/bin/pytest -q

# Makes `import blocktensor` work in .venv, with an unoptimised build. `--workspace` and `--examples` give the
# dependencies the features that they have in the Rust tests, so that none is compiled twice.
develop: .venv/ready
	cargo build --locked --workspace --all-features --lib --examples
	install target/debug/lib_native.so python/blocktensor/_native.abi3.so

.venv/ready: python/requirements-dev.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
	echo "$(CURDIR)/python" > "$$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/blocktensor.pth"
	touch $@

# The tests that need an S3 server, which the script installs and runs on loopback.
test-s3:
	scripts/with-s3.sh cargo test --locked --workspace --all-features -- --ignored on_s3

lint: lint-rust lint-python

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-features --all-targets -- -D warnings
	cargo clippy --locked -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --all-features --no-deps --lib

lint-python: .venv/ready
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	cd python && ../.venv/bin/mypy

# Measures each operation beside its limit on this machine.
bench:
	cargo bench --locked --bench report
