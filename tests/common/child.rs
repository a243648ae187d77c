//! Child processes. A test starts this binary again to run that same test, which then finds that it has a [`Job`].

use std::{
    io::{BufRead, BufReader, Lines},
    path::{Path, PathBuf},
    process::{ChildStdout, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// Sets a child's reports apart from what the test harness prints.
const MARK: &str = "@@ ";

/// The name by which the harness knows the calling test.
macro_rules! this_test {
    () => {{
        fn here() {}
        let path = std::any::type_name_of_val(&here).split("::").skip(1);
        path.take_while(|part| !["here", "{{closure}}"].contains(part)).collect::<Vec<_>>().join("::")
    }};
}
pub(crate) use this_test;

/// The parent's end. Dropping it kills the child.
pub struct Child {
    process: std::process::Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Child {
    pub fn spawn(test: &str, folder: &Path, role: impl ToString) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([test, "--exact", "--nocapture"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process =
            command.env("CHILD_FOLDER", folder).env("CHILD_ROLE", role.to_string()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut child = Self { process, output };
        assert_eq!(child.hear(), "started");
        child
    }

    fn next(&mut self) -> Option<String> {
        self.output.find_map(|line| Some(line.unwrap().split_once(MARK)?.1.to_owned()))
    }

    /// Waits for the child's next report.
    pub fn hear(&mut self) -> String {
        self.next().unwrap_or_else(|| panic!("the child ended with {}", self.process.wait().unwrap()))
    }

    /// Ends the child's [`Job::wait`].
    pub fn signal(&mut self) {
        self.process.stdin.take();
    }

    /// Signals the child, waits for it to succeed, and returns its remaining reports.
    pub fn finish(mut self) -> Vec<String> {
        self.signal();
        let reports = std::iter::from_fn(|| self.next()).collect();
        assert!(self.process.wait().unwrap().success(), "a child failed");
        reports
    }

    /// Kills the child without warning, and returns its remaining reports.
    pub fn kill(mut self) -> Vec<String> {
        assert_eq!(self.process.try_wait().unwrap(), None, "the child ended too early");
        self.process.kill().unwrap();
        std::iter::from_fn(|| self.next()).collect()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

/// Starts `count` children, whose roles are their numbers, signals them all at once, and collects their reports.
pub fn race(test: &str, folder: &Path, count: usize) -> Vec<Vec<String>> {
    let mut children: Vec<_> = (0..count).map(|role| Child::spawn(test, folder, role)).collect();
    children.iter_mut().for_each(Child::signal);
    children.into_iter().map(Child::finish).collect()
}

/// The child's end.
pub struct Job {
    pub folder: PathBuf,
    pub role: String,
}

impl Job {
    /// The job of this process, if it is a child.
    pub fn take() -> Option<Self> {
        let job = Self {
            folder: std::env::var_os("CHILD_FOLDER")?.into(),
            role: std::env::var("CHILD_ROLE").ok()?,
        };
        job.say("started");
        Some(job)
    }

    pub fn number(&self) -> u64 {
        self.role.parse().unwrap()
    }

    pub fn say(&self, report: impl std::fmt::Display) {
        println!("{MARK}{report}");
    }

    /// Waits until the parent signals, or dies.
    pub fn wait(&self) {
        std::io::stdin().lines().for_each(drop);
    }

    /// Returns a test of whether the parent has neither signalled nor died.
    pub fn until_signalled(&self) -> impl Fn() -> bool + use<> {
        let is_running = Arc::new(AtomicBool::new(true));
        let flag = Arc::clone(&is_running);
        std::thread::spawn(move || {
            std::io::stdin().lines().for_each(drop);
            flag.store(false, Relaxed);
        });
        move || is_running.load(Relaxed)
    }
}
