# The commands for working on blocktensor. Each installs what it needs, inside the checkout.

.PHONY: test test-rust test-s3 lint lint-rust bench

test: test-rust

test-rust:
	cargo test --locked --all-features

# The tests that need an S3 server, which the script installs and runs on loopback.
test-s3:
	scripts/with-s3.sh cargo test --locked --all-features -- --ignored on_s3

lint: lint-rust

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-features --all-targets -- -D warnings
	cargo clippy --locked -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --all-features --no-deps --lib

# Measures each operation beside its limit on this machine.
bench:
	cargo bench --locked --bench report
