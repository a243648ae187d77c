//! The ways in which a network file system differs from a disk.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mount {
    /// Whether other hosts may use it. They see a write only after its sync, and a new name perhaps later still.
    pub is_shared: bool,
    /// Whether a locked file refuses reads and writes through any other descriptor.
    pub has_mandatory_locks: bool,
    /// The name of this host, if locks hold on it alone.
    pub locks_only_on: Option<String>,
}

#[cfg(target_os = "linux")]
impl Mount {
    pub(super) fn of(path: &std::path::Path) -> std::io::Result<Self> {
        /// The numbers by which `statfs` names NFS, Lustre, and two generations of SMB.
        const NETWORK_TYPES: [u32; 4] = [0x6969, 0x0bd0_0bd0, 0xff53_4d42, 0xfe53_4d42];
        // The table of mounts can be long, so it is read only where it matters.
        if !NETWORK_TYPES.contains(&(rustix::fs::statfs(path)?.f_type as u32)) {
            return Ok(Self::default());
        }
        let device = rustix::fs::stat(path)?.st_dev;
        let device = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
        let table = std::fs::read("/proc/self/mountinfo")?;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Ok(Self::listed(&String::from_utf8_lossy(&table), &device, host))
    }

    /// A network file system, by its line in the table that `proc_pid_mountinfo(5)` describes.
    pub(super) fn listed(table: &str, device: &str, host: String) -> Self {
        let line = table.lines().find(|line| line.split(' ').nth(2) == Some(device));
        let (_, described) = line.and_then(|line| line.split_once(" - ")).unwrap_or_default();
        let mut options = described.rsplit(' ').take(1).flat_map(|options| options.split(','));
        let local_options = ["localflock", "local_lock=flock", "local_lock=all", "nolock", "nobrl"];
        let has_local_locks = options.any(|option| local_options.contains(&option));
        let is_smb = described.starts_with("cifs ") || described.starts_with("smb3 ");
        Self {
            is_shared: true,
            has_mandatory_locks: is_smb && !has_local_locks,
            locks_only_on: has_local_locks.then_some(host),
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_options_of_a_mount_say_how_its_locks_work() {
        let table = "\
            40 25 0:50 / /home rw shared:1 - nfs4 server:/home rw,vers=4.2,local_lock=none,addr=192.0.2.1\n\
            41 25 0:51 / /a\\040b rw - nfs server:/nolock rw,vers=3,local_lock=flock\n\
            42 25 812:5 / /scratch rw - lustre 192.0.2.2@tcp:/scratch rw,localflock,lazystatfs\n\
            43 25 812:6 / /project rw - lustre 192.0.2.2@tcp:/project rw,flock\n\
            44 25 0:54 / /share rw - cifs //server/share rw,vers=3.1.1\n\
            45 25 0:55 / /other rw - smb3 //server/other rw,nobrl\n";
        for (device, is_mandatory, is_local) in [
            ("0:50", false, false),
            ("0:51", false, true),
            ("812:5", false, true),
            ("812:6", false, false),
            ("0:54", true, false),
            ("0:55", false, true),
            ("0:5", false, false),
        ] {
            let mount = Mount::listed(table, device, "node".into());
            assert_eq!(
                (mount.has_mandatory_locks, mount.locks_only_on.is_some()),
                (is_mandatory, is_local),
                "{device}"
            );
        }
    }
}
