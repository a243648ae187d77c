//! Converts an [`Error`] to and from a [`TCError`], the error of host databases and of streams.
//!
//! Each of our kinds has a `TCError` kind to itself, so the kind and the message survive a round trip from
//! either side.

use std::collections::BTreeMap;

use futures::FutureExt;
use tc_error::{ErrorKind as Code, TCError};

use super::{Error, ErrorKind};

fn code_of(kind: ErrorKind) -> Code {
    match kind {
        ErrorKind::InvalidInput => Code::BadRequest,
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::AlreadyExists => Code::MethodNotAllowed,
        ErrorKind::Conflict => Code::Conflict,
        ErrorKind::Outdated => Code::Timeout,
        ErrorKind::LimitExceeded => Code::Forbidden,
        ErrorKind::Corrupt => Code::Internal,
        ErrorKind::Unsupported => Code::NotImplemented,
        // Not `Unavailable`, which invites a retry: the outcome of a failed write may be unknown.
        ErrorKind::Io => Code::BadGateway,
    }
}

fn kind_of(code: Code) -> ErrorKind {
    match code {
        Code::BadRequest | Code::Unauthorized => ErrorKind::InvalidInput,
        Code::NotFound => ErrorKind::NotFound,
        Code::MethodNotAllowed => ErrorKind::AlreadyExists,
        Code::Conflict => ErrorKind::Conflict,
        Code::Timeout => ErrorKind::Outdated,
        Code::Forbidden => ErrorKind::LimitExceeded,
        Code::Internal => ErrorKind::Corrupt,
        Code::NotImplemented => ErrorKind::Unsupported,
        Code::BadGateway | Code::Unavailable => ErrorKind::Io,
    }
}

impl Error {
    /// The error that a `TCError` with this code and message stands for.
    pub(crate) fn from_code(code: Code, message: &str) -> Self {
        let mut error = Self::new(kind_of(code), message);
        error.0.code = Some(code);
        error
    }

    /// The kind of the `TCError` that stands for this error.
    pub(crate) fn code(&self) -> Code {
        self.0.code.filter(|&code| kind_of(code) == self.kind()).unwrap_or(code_of(self.kind()))
    }
}

impl From<TCError> for Error {
    fn from(error: TCError) -> Self {
        Self::from_code(error.code(), error.message())
    }
}

impl From<Error> for TCError {
    fn from(error: Error) -> Self {
        // In debug builds the constructors of `TCError` panic for several kinds. Decoding builds any kind, and
        // from memory it neither waits nor fails.
        let encoded = tbon::en::encode(BTreeMap::from([(error.code().to_string(), error.message())]));
        let decoded = encoded.ok().and_then(|bytes| tbon::de::try_decode((), bytes).now_or_never()?.ok());
        decoded.unwrap_or_else(|| Self::new(Code::BadGateway, &error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_and_any_message_survive_a_round_trip() {
        use ErrorKind::*;
        let long = "é\"\\".repeat(3000);
        for kind in [
            InvalidInput,
            NotFound,
            AlreadyExists,
            Conflict,
            Outdated,
            LimitExceeded,
            Corrupt,
            Unsupported,
            Io,
        ] {
            for message in ["", "block 7 of \"a\\b\" {}]", &long] {
                let back = Error::from(TCError::from(Error::new(kind, message)));
                assert_eq!((back.kind(), back.message()), (kind, message));
            }
        }
    }

    #[test]
    fn a_hosts_own_kind_is_handed_back_unchanged() {
        for code in [Code::Unauthorized, Code::Unavailable] {
            let back = TCError::from(Error::from(TCError::new(code, "no")).context("here"));
            assert_eq!((back.code(), back.message()), (code, "here: no"));
        }
    }
}
