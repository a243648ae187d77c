//! Text of the form `scheme://bucket/prefix`, with anything secret removed as it is read.

use std::fmt;

use crate::error::{Result, ensure};

const SCHEMES: [&str; 3] = ["s3", "gs", "az"];

#[derive(Clone, Debug)]
pub(super) struct Address {
    /// In lower case.
    pub scheme: String,
    /// What follows `://`.
    pub rest: String,
    had_secret: bool,
    lost_a_slash: bool,
}

impl Address {
    /// `None` if `text` is a local path.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once(":/")?;
        let scheme = scheme.to_ascii_lowercase();
        let (rest, lost_a_slash) = rest.strip_prefix('/').map_or((rest, true), |rest| (rest, false));
        let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        // Path libraries fold `s3://bucket` into `s3:/bucket`, which must not become a folder either.
        if !is_scheme || (lost_a_slash && !SCHEMES.contains(&&*scheme)) {
            return None;
        }
        // A password may itself hold a slash or an `@`.
        let has_user = rest.split('/').next().is_some_and(|host| host.contains([':', '@']));
        let public = rest.rsplit_once('@').filter(|_| has_user).map_or(rest, |(_, public)| public);
        let public = public.split_once('?').map_or(public, |(public, _)| public);
        Some(Self { scheme, rest: public.into(), had_secret: public != rest, lost_a_slash })
    }

    /// Refuses an address that no build could use.
    pub(super) fn check(&self) -> Result<()> {
        let scheme = &self.scheme;
        ensure!(
            SCHEMES.contains(&&**scheme),
            Unsupported,
            "{self}: the scheme {scheme}:// is not supported; use s3://, gs://, az:// or a plain path"
        );
        ensure!(
            !self.lost_a_slash,
            InvalidInput,
            "{self}: write two slashes after {scheme}:, and pass it as text"
        );
        ensure!(
            !self.had_secret,
            InvalidInput,
            "{self}: an address cannot hold credentials or a query; give them as options or in the environment"
        );
        Ok(())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}{}", self.scheme, if self.lost_a_slash { "/" } else { "//" }, self.rest)
    }
}
