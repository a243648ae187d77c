//! Parses `import` and `export` for the Python package, which knows more formats. This is not part of the API.

use std::{collections::BTreeMap, ffi::OsString, time::Duration};

use clap::{CommandFactory, parser::ValueSource};

use crate::{Budget, cli::commands::Cli};

/// The files and flags of a command line that is a valid `import` or `export`.
///
/// It maps `command` and the name of each argument that was given, as in `lock_timeout`, to the words that were given for it.
/// `memory` is in bytes, and `lock_timeout` in seconds.
pub fn transfer_arguments(args: &[OsString]) -> Option<BTreeMap<String, Vec<OsString>>> {
    let matches = Cli::command().try_get_matches_from(args).ok()?;
    let (name, given) = matches.subcommand().filter(|(name, _)| ["import", "export"].contains(name))?;
    let mut arguments = BTreeMap::from([("command".to_owned(), vec![name.into()])]);
    let mut command = Cli::command();
    command.build();
    for argument in command.find_subcommand(name)?.get_arguments() {
        let id = argument.get_id().as_str();
        if given.try_contains_id(id).is_ok() && given.value_source(id) == Some(ValueSource::CommandLine) {
            let key = argument.get_long().unwrap_or(id).replace('-', "_");
            arguments.insert(key, given.get_raw(id)?.map(OsString::from).collect());
        }
    }
    // These have units, which only this parser reads.
    if let Some(budget) = given.get_one::<Budget>("memory") {
        arguments.insert("memory".to_owned(), vec![budget.memory().to_string().into()]);
    }
    if let Some(timeout) = given.get_one::<Duration>("lock_timeout") {
        arguments.insert("lock_timeout".to_owned(), vec![timeout.as_secs_f64().to_string().into()]);
    }
    Some(arguments)
}
