//! URLs in place of folders, against a real S3 server on loopback.

use std::{env, process};

use crate::shell::{Shell, succeeded, text};

#[test]
#[ignore = "needs scripts/with-s3.sh"]
fn on_s3_a_url_works_wherever_a_folder_does() {
    let variable = |name| env::var(name).unwrap();
    let endpoint = variable("BLOCKTENSOR_TEST_S3");
    assert!(endpoint.starts_with("http://127.0.0.1:"), "{endpoint}");
    let prefix = format!("s3://{}/cli-{}", variable("BLOCKTENSOR_TEST_S3_BUCKET"), process::id());
    let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name, variable(name)));

    let shell = Shell::new();
    let command = |line: &str| {
        let mut command = shell.command(&line.replace('@', &prefix));
        command.env("AWS_ENDPOINT_URL", &endpoint).env("AWS_ALLOW_HTTP", "true").envs(keys.clone());
        command
    };
    let ok = |line: &str| text(succeeded(command(line).output().unwrap()));

    shell.write("a.mtx", "%%MatrixMarket matrix coordinate integer general\n2 2 1\n1 2 7\n");
    for line in ["import a.mtx @/a", "tag @/a first", "set @/a 1,0 -1", "copy @/a @/b --dense"] {
        ok(line);
    }
    assert!(command("compact @/a").output().unwrap().status.success());
    assert_eq!(ok("show @/b"), "[[ 0  7]\n [-1  0]]\n");
    assert_eq!(ok("restore @/a first"), "3\n");
    assert!(ok("verify @/a").starts_with("ok"));

    let mut sender = command("send @/a").spawn().unwrap();
    succeeded(command("receive @/c").stdin(sender.stdout.take().unwrap()).output().unwrap());
    assert!(sender.wait().unwrap().success());
    ok("export @/c c.npy");
    shell.ok("import c.npy local");
    assert_eq!(shell.ok("show local"), "[[0 7]\n [0 0]]");
}
