//! How a simulated disk behaves when hosts share it over a network.

/// A kind of network file system. On each, a host sees another's writes only once they are synced, and an exclusive lock
/// needs a file that is open for writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NetworkFs {
    /// Locks are advisory, and hold for all hosts.
    Nfs,
    /// Locks hold on one host only, as with Lustre's `localflock` or NFS's `local_lock`.
    LocalLocks,
    /// A locked file refuses reads and writes through any other descriptor.
    Smb,
}
