//! How text and paths become locations.

use std::{env, path::Path};

use super::assert_fails;
use crate::{
    error::ErrorKind::*,
    storage::{Location, OpenFiles},
};

#[test]
fn a_relative_path_is_resolved_at_once() {
    for text in ["data/field", "run:3/field", "c:/field", "./s3://bucket"] {
        assert_eq!(Location::from(text).path(), Some(&*env::current_dir().unwrap().join(text)));
    }
    assert_eq!(Location::memory().path(), None);
}

#[test]
fn an_address_never_becomes_a_folder() {
    for text in ["s3://bucket/field", "GS://bucket", "az://container/a@b", "ftp://host/field", "s3:/bucket"] {
        let location = Location::from(Path::new(text));
        assert_eq!((location.path(), location.url()), (None, Some(text.to_lowercase())));
    }
}

#[test]
fn an_unusable_location_is_refused_by_name() {
    let refused =
        |location: Location, kind, mention| assert_fails(location.connect(&OpenFiles::new(1)), kind, mention);
    refused("ftp://host/field".into(), Unsupported, "ftp://");
    refused("s3:/bucket".into(), InvalidInput, "two slashes");
    refused("".into(), InvalidInput, "not a valid path");
    refused("a\0b".into(), InvalidInput, "not a valid path");
    refused(Location::from("field").with_storage_options([("region", "x")]), InvalidInput, "no options");
    #[cfg(not(feature = "object-store"))]
    refused("s3://bucket/field".into(), Unsupported, "`object-store`");
}

#[test]
fn secrets_are_never_shown() {
    for text in [
        "s3://user:hunter2@bucket/field",
        "s3://user:a/b@hunter2@bucket/field",
        "s3://bucket/field?sig=hunter2",
    ] {
        let location = Location::from(text).with_storage_options([
            ("AWS_REGION", "eu-west-1"),
            ("secret_access_key", "hunter2"),
            ("endpoint", "https://user:hunter2@host"),
            ("unheard_of", "hunter2"),
        ]);
        assert_eq!(format!("{location} {location:?}"), r#"s3://bucket/field Location("s3://bucket/field")"#);
        assert_eq!(location.public_storage_options().collect::<Vec<_>>(), [("aws_region", "eu-west-1")]);
        let error = location.connect(&OpenFiles::new(1)).err().unwrap();
        assert!(error.kind() == InvalidInput && !error.message().contains("hunter2"), "{error:?}");
    }
}
