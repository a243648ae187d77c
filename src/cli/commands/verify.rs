//! `verify`.

use std::ops::Range;

use clap::Args;
use serde_json::{Value, json};

use crate::{
    Error, ErrorKind, Member, Options, Report, Result,
    cli::{
        args::Version,
        failure::{Failure, Outcome},
        output::{self, counted},
        progress::Bar,
        store::{Store, with_store},
    },
};

/// Check every block and index page, and list all the damage
#[derive(Args)]
#[command(mut_arg("at", |at| at.help("Check only this version or tag, not all that are retained")))]
#[command(after_help = "The exit status is 1 if anything is damaged.

Examples:
  blocktensor verify field
  blocktensor verify field --at v1 --json")]
pub struct Verify {
    #[command(flatten)]
    version: Version,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub async fn run(self, options: Options) -> Outcome {
        let report = match self.check(options).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                let mut report = Report::default();
                report.damage.push(error);
                report
            }
            report => report?,
        };
        let printed = self.print(&report);
        if report.is_sound() {
            return printed;
        }
        // Damage decides the status even if nobody read the list.
        let faults = counted(report.damage.len() as u64, "fault");
        Err(Failure::new(ErrorKind::Corrupt, format_args!("the tensor is damaged: found {faults}")))
    }

    async fn check(&self, options: Options) -> Result<Report> {
        if self.version.at.is_none() {
            let store = self.version.dir.open_store(options).await?;
            let blocks = if let Store::Tensor(tensor) = &store { Some(tensor.blocks()) } else { None };
            let _bar = Bar::watching("verifying", store.clone(), blocks);
            return with_store!(store, |store| store.verify().await);
        }
        match self.version.open_member(options).await? {
            Member::Snapshot(snapshot) => {
                let _bar = Bar::reading("verifying", &snapshot);
                snapshot.verify().await
            }
            Member::Group(group) => {
                let _bar = Bar::watching("verifying", Store::Group(group.clone()), None);
                group.verify().await
            }
            other => Err(self.version.dir.refuse(&other)),
        }
    }

    fn print(&self, report: &Report) -> Outcome {
        let versions = report.versions;
        let blocks = report.blocks;
        if self.json {
            let damage = damage_json(&report.damage);
            output::line(json!({"versions": versions, "blocks": blocks, "damage": damage}))
        } else if report.is_sound() {
            output::line(format_args!("ok: {} in {}", counted(blocks, "block"), counted(versions, "version")))
        } else {
            report.damage.iter().try_for_each(output::line)
        }
    }
}

/// Each region is a list of a start and a stop for every axis.
pub(super) fn damage_json(damage: &[Error]) -> Value {
    let bounds =
        |region: &Vec<Range<u64>>| region.iter().map(|range| json!([range.start, range.end])).collect();
    let describe = |error: &Error| {
        let regions: Vec<Value> = error.regions().iter().map(bounds).collect();
        json!({"message": error.message(), "member": error.member(), "regions": regions})
    };
    damage.iter().map(describe).collect()
}
