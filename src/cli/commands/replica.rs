//! `sync` and `repair`, and the report of `copy --salvage`.

use clap::{Args, ValueHint};
use indicatif::HumanBytes;
use serde_json::json;

use super::verify::damage_json;
use crate::{
    Error, ErrorKind, Location, Options,
    cli::{
        args,
        failure::{Failure, Outcome},
        output::{self, counted},
        progress::Bar,
    },
    replica::{self, RepairReport, SalvageReport, SyncOptions, SyncReport},
};

/// Create or update a replica, sending only what it lacks
#[derive(Args)]
#[command(
    after_help = "The replica gets the source's retained versions and tags, and is an ordinary store. To restore, sync
the other way. A sync that was stopped goes on from near where it was.

Examples:
  blocktensor sync atlas s3://lab/atlas
  blocktensor sync atlas s3://lab/atlas --dry-run
  blocktensor sync s3://lab/atlas atlas --force"
)]
pub struct Sync {
    /// The tensor or group: a folder, or an s3://, gs:// or az:// URL
    #[arg(value_name = "SRC", value_parser = args::location(), value_hint = ValueHint::DirPath)]
    source: Location,
    /// Its replica, or a new or empty folder, or a URL
    #[arg(value_name = "DST", value_parser = args::location(), value_hint = ValueHint::DirPath)]
    target: Location,
    /// Replace the store at DST by a fresh copy, even if it has commits of its own, is damaged, or is another one
    #[arg(long)]
    force: bool,
    /// Only say how much would be sent
    #[arg(long)]
    dry_run: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

impl Sync {
    pub async fn run(self, options: Options) -> Outcome {
        let (bar, counter) = Bar::counting("sending");
        let options = SyncOptions::default()
            .with_options(options)
            .with_force(self.force)
            .with_dry_run(self.dry_run)
            .with_progress(move |sent| counter.set(sent, None));
        let SyncReport { version, versions, blocks, bytes } =
            replica::sync_with(self.source, self.target, options).await?;
        drop(bar);
        if self.json {
            return output::line(
                json!({"version": version, "versions": versions, "blocks": blocks, "bytes": bytes}),
            );
        }
        output::line(format_args!(
            "{} {} in {} of {}, up to version {version}",
            if self.dry_run { "would send" } else { "sent" },
            HumanBytes(bytes),
            counted(blocks, "block"),
            counted(versions, "new version"),
        ))
    }
}

/// Replace what is damaged or missing with copies from a replica
#[derive(Args)]
#[command(
    after_help = "What cannot be repaired stays as it is, and is listed. The exit status is 1 if there is any.

Examples:
  blocktensor repair atlas --from s3://lab/atlas"
)]
pub struct Repair {
    /// The damaged tensor or group: a folder, or an s3://, gs:// or az:// URL
    #[arg(value_name = "DIR", value_parser = args::location(), value_hint = ValueHint::DirPath)]
    location: Location,
    /// A replica of it, or the store that it is a replica of
    #[arg(long, value_name = "OTHER", value_parser = args::location(), value_hint = ValueHint::DirPath)]
    from: Location,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

impl Repair {
    pub async fn run(self, options: Options) -> Outcome {
        let options = replica::RepairOptions::default().with_options(options);
        let report = replica::repair_with(&self.location, &self.from, options).await?;
        let printed = self.print(&report);
        conclude(printed, &report.damage, "could not be repaired")
    }

    fn print(&self, report: &RepairReport) -> Outcome {
        let RepairReport { repaired, bytes, rolled_back_to, tags_replaced, damage } = report;
        if self.json {
            return output::line(json!({
                "repaired": repaired,
                "bytes": bytes,
                "rolled_back_to": rolled_back_to,
                "tags_replaced": tags_replaced,
                "damage": damage_json(damage),
            }));
        }
        if let Some(version) = rolled_back_to {
            return output::line(format_args!(
                "the head was lost, so the store went back to the replica's version {version}; any later commit is gone"
            ));
        }
        if *repaired == 0 && damage.is_empty() {
            return output::line("ok: nothing is damaged");
        }
        output::line(format_args!(
            "repaired {}, with {} from the replica",
            counted(*repaired, "fault"),
            HumanBytes(*bytes)
        ))?;
        if *tags_replaced {
            output::line("the tags and the count of versions to keep were lost, and are now the replica's")?;
        }
        damage.iter().try_for_each(output::line)
    }
}

pub fn print_salvage(report: &SalvageReport, is_json: bool) -> Outcome {
    let SalvageReport { version, damage } = report;
    let printed = if is_json {
        output::line(json!({"version": version, "damage": damage_json(damage)}))
    } else {
        damage.iter().try_for_each(output::line)
    };
    conclude(printed, damage, &format!("left the copy of version {version} incomplete"))
}

/// Damage decides the status even if nobody read the list.
fn conclude(printed: Outcome, damage: &[Error], effect: &str) -> Outcome {
    if damage.is_empty() {
        return printed;
    }
    Err(Failure::new(ErrorKind::Corrupt, format_args!("{} {effect}", counted(damage.len() as u64, "fault"))))
}
