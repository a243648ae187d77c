//! The `blocktensor` command, for programs that carry it inside, as the Python package does.
//!
//! It is a thin front end on the rest of the public API. Each command is in `commands`, beside its arguments.

mod args;
mod commands;
mod fact;
mod failure;
mod number;
mod numpy;
mod output;
mod picture;
mod progress;
mod signals;
mod store;
mod target;
#[cfg(feature = "_python")]
mod transfer_arguments;
mod warnings;

use std::ffi::OsString;

use clap::Parser;
#[cfg(feature = "_python")]
pub use transfer_arguments::transfer_arguments;

use crate::cli::{
    commands::Cli,
    failure::{Failure, Outcome},
};

/// Runs a command line, which starts with the program's name, and returns its exit status.
///
/// It is all that a process should do: it takes over the standard streams, SIGINT and SIGTERM, and after wrong usage or a signal it
/// ends the process itself.
pub fn run(args: &[OsString]) -> u8 {
    warnings::show();
    match execute(parse(args)) {
        Ok(()) | Err(Failure::ClosedPipe) => 0,
        Err(Failure::Error(error)) => {
            output::message(format_args!("error: {error}"));
            1
        }
        Err(Failure::Usage(message)) => {
            output::message(format_args!("error: {message}"));
            2
        }
        Err(Failure::Signal(signal)) => {
            signals::die_of(signal);
            1
        }
    }
}

fn parse(args: &[OsString]) -> Cli {
    Cli::try_parse_from(args).unwrap_or_else(|error| {
        // The parser's messages quote arguments as they are, so we show the message for escaped ones.
        let escaped = Cli::try_parse_from(args.iter().map(|arg| output::printable(arg.display())));
        escaped.err().unwrap_or_else(|| clap::Error::new(error.kind())).exit()
    })
}

fn execute(cli: Cli) -> Outcome {
    // The work runs on this thread, which spares the library its thread hops. The runtime serves the network.
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Failure::io("cannot start the runtime", cause))?;
    let outcome = {
        let _entered = runtime.enter();
        let can_stall = cli.can_stall();
        crate::block_on(signals::interruptible(cli.run(), can_stall))
    };
    // A read of standard input may never return.
    runtime.shutdown_background();
    outcome
}
