//! The public methods that tensors, text columns and groups have in common. Each of those has a method `handle`.

/// Where a handle is, and how it catches up.
macro_rules! read_methods {
    () => {
        /// Where the store is. For a member, that is where its group is.
        pub fn location(&self) -> &$crate::storage::Location {
            &self.handle().location
        }

        /// Its path from the root of its group. It is empty for that root, and for a lone tensor.
        pub fn path(&self) -> &str {
            self.handle().path.as_str()
        }

        /// Whether it was opened to refuse every write.
        pub fn is_read_only(&self) -> bool {
            self.handle().store().is_read_only()
        }

        /// Catches up with the commits of other handles, and returns the newest version's number.
        pub async fn refresh(&self) -> $crate::error::Result<u64> {
            self.handle().refresh().await
        }
    };
}
pub(crate) use read_methods;

/// Versions, tags, space and write sessions. Those of a member are its whole group's.
///
/// The handle has a method `check_writable` too.
macro_rules! store_methods {
    () => {
        /// What this handle, and all that came from the same opening, have read and written.
        pub fn stats(&self) -> $crate::store::Stats {
            self.handle().store().stats()
        }

        /// The length of all the store's segments, retained versions included.
        pub async fn bytes_on_disk(&self) -> $crate::error::Result<u64> {
            let store = self.handle().store();
            store.check_process()?;
            store.bytes_on_disk().await
        }

        /// The commits of the retained versions in which it exists, newest first.
        pub fn log(&self) -> $crate::repository::Stream<$crate::repository::CommitInfo> {
            self.handle().repository.log(self.handle().path.clone())
        }

        /// The tags, and the version that each names.
        pub async fn tags(&self) -> $crate::error::Result<std::collections::BTreeMap<String, u64>> {
            self.handle().tags().await
        }

        /// Names a version, which then stays until the tag is removed.
        ///
        /// # Errors
        /// `AlreadyExists` if the tag names another version; `NotFound` or `Outdated` if the version is not there;
        /// `InvalidInput` for a name that is empty, a number, longer than 255 bytes, or has a control character.
        pub async fn tag(
            &self,
            name: &str,
            revision: impl Into<$crate::repository::Revision>,
        ) -> $crate::error::Result<()> {
            self.handle().repository.tag(name, revision.into()).await
        }

        /// Removes a tag.
        ///
        /// # Errors
        /// `NotFound` if there is no such tag.
        pub async fn remove_tag(&self, name: &str) -> $crate::error::Result<()> {
            self.handle().repository.remove_tag(name).await
        }

        /// How many of the newest versions are sure to be retained; `None` if all are. It is 1 unless it has been set.
        pub async fn keep_versions(&self) -> $crate::error::Result<Option<u64>> {
            self.handle().keep_versions().await
        }

        /// Retains the newest `count` versions from now on, for every process. `None` retains them all.
        ///
        /// An untagged version beyond those stays until [`Self::compact`], or until dead bytes outweigh live ones.
        ///
        /// # Errors
        /// `InvalidInput` for 0.
        pub async fn set_keep_versions(&self, count: Option<u64>) -> $crate::error::Result<()> {
            self.handle().repository.set_keep_versions(count).await
        }

        /// Makes a new version in which it is as it was in an earlier one, and returns that version's number.
        ///
        /// What lies beside it in its group stays as it is.
        ///
        /// # Errors
        /// `NotFound` or `Outdated` if that version is not there.
        pub async fn restore(
            &self,
            revision: impl Into<$crate::repository::Revision>,
        ) -> $crate::error::Result<u64> {
            self.check_writable()?;
            self.handle().repository.restore(self.handle().path.clone(), revision.into()).await
        }

        /// Gives back now all the space that no retained version, tag, snapshot or open write needs.
        ///
        /// It works in bounded steps, between which other writers can commit, and can be stopped at any time. On
        /// an object store it is the only thing that deletes, and only what an earlier call retired a grace period ago.
        ///
        /// # Errors
        /// `Conflict` on an object store, if other writers commit so often that no step can finish.
        pub async fn compact(&self) -> $crate::error::Result<()> {
            self.handle().repository.compact().await
        }

        /// Starts a series of pauses between attempts at one transaction.
        pub fn backoff(&self) -> $crate::repository::Backoff {
            self.handle().backoff()
        }

        /// Opens a write session over the newest version, for up to `lifetime`.
        ///
        /// Each worker calls [`Self::begin_in`] and then `prepare`, without any lock or commit, and one process passes
        /// all the change sets to [`Self::commit_changes`].
        pub async fn open_session(
            &self,
            lifetime: std::time::Duration,
        ) -> $crate::error::Result<$crate::repository::Session> {
            self.handle().repository.open_session(lifetime).await
        }

        /// Ends a session and gives up its change sets. It is no error if it has already ended.
        pub async fn abort_session(
            &self,
            session: &$crate::repository::Session,
        ) -> $crate::error::Result<()> {
            self.handle().repository.abort_session(session).await
        }

        /// Commits change sets as one version, all or nothing, ends their sessions, and returns the version's number.
        ///
        /// Those of one session may overlap where they write the same values, as a task and its retry do.
        ///
        /// # Errors
        /// `Conflict` if two of them overlap in any other way, or another writer has changed what one of them
        /// writes; `Outdated` if a session has ended, or a change set's files are not here.
        pub async fn commit_changes(
            &self,
            changes: impl IntoIterator<Item = $crate::repository::ChangeSet>,
        ) -> $crate::error::Result<u64> {
            self.check_writable()?;
            self.handle().repository.commit_changes(Vec::from_iter(changes)).await
        }
    };
}
pub(crate) use store_methods;
