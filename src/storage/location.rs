//! Names the place of a tensor, and picks the backend for it.

use std::{
    collections::BTreeMap,
    fmt,
    path::{self, Path, PathBuf},
    sync::Arc,
};

use super::{
    OpenFiles, Profile, Storage,
    address::Address,
    fs::{FileSystem, MemoryFs, OsFs},
    local::Local,
};
use crate::error::{Error, Result, ensure};

/// The options that are known to hold no secret, without a service's prefix.
const PUBLIC_OPTIONS: &[&str] = &[
    "account_name",
    "allow_http",
    "base_url",
    "checksum_algorithm",
    "conditional_put",
    "connect_timeout",
    "default_region",
    "disable_bulk_delete",
    "endpoint",
    "endpoint_url",
    "endpoint_url_s3",
    "grace_seconds",
    "max_retries",
    "region",
    "request_payer",
    "retry_seconds",
    "role_arn",
    "role_session_name",
    "s3_express",
    "server_side_encryption",
    "skip_signature",
    "sse_kms_key_id",
    "timeout",
    "unsigned_payload",
    "use_emulator",
    "virtual_hosted_style_request",
];

/// Where a tensor lives: a folder, memory, or a prefix in an object store.
///
/// Paths and text convert into it. Text that starts with `s3://`, `gs://` or `az://` names an object store, and
/// needs the feature `object-store`. A relative path is resolved at once, so a later change of the working
/// directory does not move it. Printing a location never shows a secret.
///
/// ```
/// use blocktensor::Location;
///
/// let folder = Location::from("data/field");
/// assert!(folder.path().is_some_and(|path| path.is_absolute()));
///
/// let bucket = Location::from("s3://lab/field").with_storage_options([("region", "eu-west-1")]);
/// assert_eq!(bucket.to_string(), "s3://lab/field");
/// ```
#[derive(Clone)]
pub struct Location {
    place: Place,
    options: BTreeMap<String, String>,
}

#[derive(Clone)]
enum Place {
    /// Absolute, unless it could not be resolved.
    Folder(PathBuf),
    /// A folder that the operating system knows nothing of.
    Virtual {
        mount: Arc<dyn Fn() -> Arc<dyn FileSystem> + Send + Sync>,
        scheme: &'static str,
        path: PathBuf,
        profile: Box<Profile>,
    },
    Remote(Address),
}

impl Location {
    /// A new, empty place in memory. Its clones share it, and it lasts as long as any of them or a tensor in it.
    pub fn memory() -> Self {
        let fs = Arc::new(MemoryFs::default());
        Self::mounted("memory", "/".into(), Profile::FOLDER, move || fs.clone())
    }

    /// The absolute path, if this is a folder.
    pub fn path(&self) -> Option<&Path> {
        match &self.place {
            Place::Folder(path) => Some(path),
            _ => None,
        }
    }

    /// The address, if this is in an object store.
    ///
    /// With [`Self::public_storage_options`] it is what another process needs, apart from credentials, to get here.
    pub fn url(&self) -> Option<String> {
        match &self.place {
            Place::Remote(address) => Some(address.to_string()),
            _ => None,
        }
    }

    /// Adds settings for an object store, such as `endpoint`, `region` and `access_key_id`.
    ///
    /// They override the environment. `docs/reference/storage.md` lists them. An unknown key, or any option on a folder,
    /// is an error when the location is used.
    #[must_use]
    pub fn with_storage_options<K: Into<String>, V: Into<String>>(
        mut self,
        options: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.options
            .extend(options.into_iter().map(|(key, value)| (key.into().to_ascii_lowercase(), value.into())));
        self
    }

    /// The options that are known to hold no secret, and so are safe to print or to send to another process.
    pub fn public_storage_options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options
            .iter()
            .map(|(key, value)| (&**key, &**value))
            .filter(|(key, value)| is_public(key, value))
    }

    /// A folder on a file system of our own. Each connection calls `mount`.
    pub(crate) fn mounted(
        scheme: &'static str,
        path: PathBuf,
        profile: Profile,
        mount: impl Fn() -> Arc<dyn FileSystem> + Send + Sync + 'static,
    ) -> Self {
        Self {
            place: Place::Virtual { mount: Arc::new(mount), scheme, path, profile: Box::new(profile) },
            options: BTreeMap::new(),
        }
    }

    /// Whether using it opens files, and so takes one of the budget's permits.
    pub(crate) fn opens_files(&self) -> bool {
        !matches!(self.place, Place::Remote(_))
    }

    /// A new handle on the place. It does no I/O.
    pub(crate) fn connect(&self, files: &Arc<OpenFiles>) -> Result<Arc<dyn Storage>> {
        let (fs, path, profile): (Arc<dyn FileSystem>, _, _) = match &self.place {
            Place::Remote(address) => return self.connect_remote(address),
            Place::Virtual { mount, path, profile, .. } => (mount(), path.clone(), **profile),
            Place::Folder(path) => {
                let bytes = path.as_os_str().as_encoded_bytes();
                ensure!(
                    !bytes.is_empty() && !bytes.contains(&0),
                    InvalidInput,
                    "{path:?} is not a valid path"
                );
                let unresolved = |cause| Error::io(format_args!("cannot resolve {self}"), cause);
                (Arc::new(OsFs), path::absolute(path).map_err(unresolved)?, Profile::FOLDER)
            }
        };
        ensure!(
            self.options.is_empty(),
            InvalidInput,
            "{self} is not in an object store, so it takes no options"
        );
        Ok(Arc::new(Local::new(fs, path, self.to_string(), files.clone(), profile)))
    }

    #[cfg(feature = "object-store")]
    fn connect_remote(&self, address: &Address) -> Result<Arc<dyn Storage>> {
        address.check()?;
        let storage = super::object::connect(address, &self.options).map_err(|error| error.context(self))?;
        Ok(Arc::new(storage))
    }

    #[cfg(not(feature = "object-store"))]
    fn connect_remote(&self, address: &Address) -> Result<Arc<dyn Storage>> {
        address.check()?;
        Err(crate::error::err!(
            Unsupported,
            "{self}: {}:// needs a build with the feature `object-store`",
            address.scheme
        ))
    }
}

/// Whether an option is safe to show. An endpoint is not if it carries a password or a signature.
pub(super) fn is_public(key: &str, value: &str) -> bool {
    let prefixes = ["aws_", "google_", "azure_storage_", "azure_"];
    let key = prefixes.iter().find_map(|prefix| key.strip_prefix(prefix)).unwrap_or(key);
    PUBLIC_OPTIONS.contains(&key) && !value.contains(['@', '?'])
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Folder(path) => path.display().fmt(f),
            Place::Virtual { scheme, path, .. } => write!(f, "{scheme}:{}", path.display()),
            Place::Remote(address) => address.fmt(f),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Location").field(&self.to_string()).finish()
    }
}

impl From<&Path> for Location {
    fn from(path: &Path) -> Self {
        let place = match Address::parse(&path.to_string_lossy()) {
            Some(address) => Place::Remote(address),
            None => Place::Folder(path::absolute(path).unwrap_or_else(|_| path.into())),
        };
        Self { place, options: BTreeMap::new() }
    }
}

macro_rules! from_path_like {
    ($($source:ty),+) => {$(
        impl From<$source> for Location {
            fn from(path: $source) -> Self {
                Path::new(&path).into()
            }
        }
    )+};
}

from_path_like!(&str, String, &String, PathBuf, &PathBuf);

impl From<&Location> for Location {
    fn from(location: &Location) -> Self {
        location.clone()
    }
}
