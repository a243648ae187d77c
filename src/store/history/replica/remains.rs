//! What can still be read of a damaged store's log and pins, and what that says of the versions on the log's lost pages.

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use super::log::{Log, read_damaged_log};
use crate::{
    error::Result,
    store::{Content, Entry, History, Pins, State, VersionNumber},
};

/// The versions that a repair keeps, each with its entry in the log unless that is lost.
pub(super) type Records = BTreeMap<VersionNumber, Option<Entry>>;

pub(super) struct Remains {
    pub newest: VersionNumber,
    /// It always has the newest version, whose commit record the head names too.
    pub log: Log,
    pub lost_pages: Vec<Entry>,
    /// `None` if they are lost.
    pub pins: Option<Arc<Pins>>,
}

impl Remains {
    /// `None` if the head names no log.
    pub async fn read<C: Content>(history: &History<C>, state: &State<C>) -> Result<Option<Self>> {
        let head = &state.head;
        let Some(root) = head.log.root() else { return Ok(None) };
        let newest = VersionNumber::of_key(root.entry.last);
        let pins = history.sound_pins(state).await?;
        let (mut log, lost_pages) = read_damaged_log(&history.store, head.log).await?;
        log.entry(newest).or_insert(Entry::block(newest.key()..newest.key() + 1, head.commit, 0, 0));
        Ok(Some(Self { newest, log, lost_pages, pins }))
    }

    /// The last version of the last lost page whose very commits `replica` has.
    pub fn newest_lost_in(&self, replica: &Log) -> Option<VersionNumber> {
        let page = self.lost_pages.iter().rfind(|page| has_commits_of(replica, page))?;
        Some(VersionNumber::of_key(page.last))
    }

    /// The logged versions, with those of the lost pages that `replica` has up to `shared`; and how many others were lost.
    pub fn records(&self, replica: &Log, shared: VersionNumber) -> (Records, u64) {
        let mut records: Records = self.log.iter().map(|(&number, &entry)| (number, Some(entry))).collect();
        let mut dropped = 0;
        for page in &self.lost_pages {
            let numbers = versions_under(page);
            for (&number, _) in replica.range(numbers.clone()).filter(|logged| *logged.0 <= shared) {
                records.entry(number).or_default();
            }
            dropped += page.summary.blocks.saturating_sub(records.range(numbers).count() as u64);
        }
        (records, dropped)
    }

    /// Whether `log` has every version of the lost pages that `pins` retain.
    pub fn is_retained_by(&self, log: &Log, pins: &Pins) -> bool {
        self.lost_pages.iter().all(|page| has_retained(log, page, pins, self.newest))
    }
}

/// The numbers that a page of a log spans.
fn versions_under(page: &Entry) -> RangeInclusive<VersionNumber> {
    VersionNumber::of_key(page.first)..=VersionNumber::of_key(page.last)
}

/// Whether `log` has just the commits that a page of a log had. The page's fingerprint is the sum of their ids.
fn has_commits_of(log: &Log, page: &Entry) -> bool {
    let logged = log.range(versions_under(page));
    let sum = logged.fold(0, |sum, (_, entry)| entry.summary.fingerprint.wrapping_add(sum));
    sum != 0 && sum == page.summary.fingerprint
}

/// Whether `log` has all of a lost page's versions that must be retained.
///
/// Another replica may have more, so a version is given up only if a compaction could drop it at any time.
fn has_retained(log: &Log, page: &Entry, pins: &Pins, newest: VersionNumber) -> bool {
    let (first, last) = versions_under(page).into_inner();
    let is_logged = |number: VersionNumber| log.contains_key(&number);
    // The page may have had gaps among the newest versions, if fewer used to be kept.
    let is_whole = has_commits_of(log, page);
    pins.pinned().range(first..=last).copied().all(is_logged)
        && (is_whole || (first.max(pins.floor(newest)).0..=last.0).map(VersionNumber).all(is_logged))
}
