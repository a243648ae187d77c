//! The names of the files that we write. Any other file is foreign, and is never touched.

use std::fmt;

use crate::storage::SegmentId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Name {
    Head,
    /// Marks an unfinished creation, and becomes the head when it finishes.
    Marker,
    Segment(SegmentId),
    Lease(u64),
}

impl Name {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let name = match text {
            "head" => Self::Head,
            "head.new" => Self::Marker,
            _ => match text.strip_suffix(".lease") {
                Some(id) => Self::Lease(u64::from_str_radix(id, 16).ok()?),
                None => Self::Segment(SegmentId::from_name(text)?),
            },
        };
        (name.to_string() == text).then_some(name)
    }

    pub(super) fn is_segment(&self) -> bool {
        matches!(self, Self::Segment(_))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Head => f.write_str("head"),
            Self::Marker => f.write_str("head.new"),
            Self::Segment(id) => id.fmt(f),
            Self::Lease(id) => write!(f, "{id:016x}.lease"),
        }
    }
}
