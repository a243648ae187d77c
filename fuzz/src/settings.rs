//! The text that storage reads from its surroundings: an Azure connection string, and Linux's table of mounts.
//!
//! No public call reaches either without a service or a file server, so their files are compiled here.

#[path = "../../src/storage/object/azure.rs"]
#[allow(dead_code, reason = "the library uses more of it")]
mod azure;
#[cfg(target_os = "linux")]
#[path = "../../src/storage/fs/mount.rs"]
#[allow(dead_code, reason = "the library uses more of it")]
mod mount;

pub fn seeds() -> Vec<Vec<u8>> {
    let texts = [
        "DefaultEndpointsProtocol=https;AccountName=lab;AccountKey=a2V5==;EndpointSuffix=example.invalid",
        "BlobEndpoint=https://lab.blob.example.invalid/; SharedAccessSignature=sv=1&sig=a%3D;",
        "41 25 0:51 / /a\\040b rw - nfs server:/home rw,vers=3,local_lock=flock\n",
        "41 25 0:51 / /share rw shared:1 - cifs //server/share rw,vers=3.1.1\n",
    ];
    texts.map(Vec::from).into()
}

pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for (key, value) in azure::parse_connection_string(&text).unwrap_or_default() {
        assert!(key == "azure_storage_endpoint" || text.contains(&value), "{key} is made up");
    }
    #[cfg(target_os = "linux")]
    {
        let mount = mount::Mount::listed(&text, "0:51", "host".into());
        assert!(mount.is_shared && !(mount.has_mandatory_locks && mount.locks_only_on.is_some()));
    }
}
