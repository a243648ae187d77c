//! What one id has read, or written, in bounded memory. It may hold more than was touched, and never less.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
};

use crate::{
    catalogue::MemberPath,
    repository::{Facet, MOST_OFFSETS, Part},
    transform::Bounds,
};

/// More regions of one node than this are replaced by the span that holds them.
const MOST_REGIONS: usize = 256;
/// Two regions that interleave for longer than this count as meeting.
const COMPARED_RUNS: usize = 1 << 12;

#[derive(Default)]
pub(super) struct Footprint(HashMap<MemberPath, Cover>);

/// The parts of one node.
#[derive(Default)]
struct Cover {
    facets: BTreeSet<Facet>,
    offsets: BTreeSet<u128>,
    regions: Vec<Bounds>,
    span: Option<Range<u128>>,
    is_everything: bool,
}

impl Footprint {
    pub fn insert(&mut self, path: &MemberPath, part: Part) {
        self.0.entry(path.clone()).or_default().insert(part);
    }

    pub fn meets(&self, path: &MemberPath, part: &Part) -> bool {
        self.0.get(path).is_some_and(|cover| cover.meets(part))
    }

    /// The facets of a node that can be read without waiting: all but its children.
    pub fn observable(&self, path: &MemberPath) -> impl Iterator<Item = &Facet> {
        self.0
            .get(path)
            .into_iter()
            .flat_map(|cover| &cover.facets)
            .filter(|facet| **facet != Facet::Children)
    }

    pub fn remove(&mut self, path: &MemberPath) {
        self.0.remove(path);
    }
}

impl Cover {
    fn insert(&mut self, part: Part) {
        match part {
            Part::Facet(facet) => {
                self.facets.insert(facet);
            }
            Part::Offsets(offsets) => self.offsets.extend(offsets),
            Part::Region(region) => self.regions.push(region),
            Part::Span(span) => self.widen(span),
            Part::Everything => self.is_everything = true,
        }
        if self.offsets.len() > MOST_OFFSETS {
            let offsets = std::mem::take(&mut self.offsets);
            for &offset in offsets.first().into_iter().chain(offsets.last()) {
                self.widen(offset..offset + 1);
            }
        }
        if self.regions.len() > MOST_REGIONS {
            let regions = std::mem::take(&mut self.regions);
            for region in regions {
                self.widen(region.span());
            }
        }
    }

    fn widen(&mut self, more: Range<u128>) {
        let span = self.span.get_or_insert(more.clone());
        *span = span.start.min(more.start)..span.end.max(more.end);
    }

    fn meets(&self, part: &Part) -> bool {
        if self.is_everything {
            return true;
        }
        match part {
            Part::Facet(facet) => self.meets_facet(facet),
            Part::Offsets(offsets) => offsets.iter().any(|&offset| self.meets_span(&(offset..offset + 1))),
            Part::Span(span) => self.meets_span(span),
            Part::Region(region) => {
                self.offsets.range(region.span()).any(|&offset| reaches(region, &(offset..offset + 1)))
                    || self.span.as_ref().is_some_and(|span| reaches(region, span))
                    || self.regions.iter().any(|own| own.may_meet(region, COMPARED_RUNS))
            }
            Part::Everything => true,
        }
    }

    fn meets_facet(&self, facet: &Facet) -> bool {
        match facet {
            Facet::AllAttributes => self.facets.iter().any(|own| matches!(own, Facet::Attribute(_))),
            Facet::Attribute(_) => self.facets.contains(facet) || self.facets.contains(&Facet::AllAttributes),
            _ => self.facets.contains(facet),
        }
    }

    fn meets_span(&self, span: &Range<u128>) -> bool {
        self.offsets.range(span.clone()).next().is_some()
            || self.span.as_ref().is_some_and(|own| own.start < span.end && span.start < own.end)
            || self.regions.iter().any(|region| reaches(region, span))
    }
}

fn reaches(region: &Bounds, span: &Range<u128>) -> bool {
    region.next_run(span.start).is_some_and(|run| run.start < span.end)
}
