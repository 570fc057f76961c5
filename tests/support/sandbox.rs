//! A real Hive for a test binary, started by the program itself.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{Outcome, PROGRAM, run};

pub struct Sandbox {
    pub url: String,
    pub dir: PathBuf,
    environment: Vec<(String, String)>,
    /// Stops the server when its input closes, which happens however the tests end.
    watchdog: Option<Child>,
}

impl Sandbox {
    pub fn start(options: &[impl AsRef<str>], environment: &[(&str, &str)]) -> Sandbox {
        let mut sandbox = Sandbox::temporary(environment);
        sandbox.launch(options);
        sandbox
    }

    /// Not started yet.
    pub fn temporary(environment: &[(&str, &str)]) -> Sandbox {
        let dir = tempfile::Builder::new().prefix(".hivetune-test").tempdir().unwrap().keep();
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", r#"trap '' INT; cat; "$0" sandbox stop --dir "$1" && rm -rf "$1""#, PROGRAM]).arg(&dir);
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut sandbox = Sandbox::kept_in(&dir, environment);
        sandbox.watchdog = Some(watchdog);
        sandbox
    }

    /// Not started yet. It outlives the tests.
    pub fn kept_in(dir: &Path, environment: &[(&str, &str)]) -> Sandbox {
        let environment = environment.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Sandbox { url: String::new(), dir: dir.to_owned(), environment, watchdog: None }
    }

    pub fn restart(&mut self, options: &[impl AsRef<str>]) {
        assert_eq!(self.control(&["stop"]).code, 0);
        self.launch(options);
    }

    pub fn launch(&mut self, options: &[impl AsRef<str>]) {
        let mut command = super::command(&["sandbox", "start", "--dir", self.dir.to_str().unwrap()]);
        command
            .args(options.iter().map(AsRef::as_ref))
            .args(version().map(|version| format!("--hive={version}")))
            .envs(self.environment.clone());
        let started = super::finish(&mut command, b"");
        assert_eq!(started.code, 0, "Hive did not start: {}", started.err);
        self.url = self.control(&["url"]).out.trim().to_owned();
    }

    pub fn control(&self, arguments: &[&str]) -> Outcome {
        run(&[&["sandbox"], arguments, &["--dir", self.dir.to_str().unwrap()]].concat())
    }

    /// A line of `sandbox status`.
    pub fn status(&self, name: &str) -> String {
        let status = self.control(&["status"]).out;
        status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
            .unwrap_or_else(|| panic!("{status}"))
            .trim()
            .to_owned()
    }

    pub fn run(&self, command: &str, arguments: &[&str]) -> Outcome {
        let program = other_program().unwrap_or(PROGRAM.to_owned());
        super::finish(&mut super::command_of(&program, &[&[command, "-u", &self.url], arguments].concat()), b"")
    }

    /// The rows of the last statement, with tabs between cells.
    #[track_caller]
    pub fn sql(&self, script: &str) -> Vec<String> {
        let outcome = self.run("sql", &["--format", "tsv", "-e", script]);
        assert_eq!(outcome.code, 0, "{script}\n{}", outcome.err);
        outcome.out.lines().skip(1).map(str::to_owned).collect()
    }

    /// A page of the server's web UI.
    pub fn web(&self, path: &str) -> String {
        let address = self.status("web UI");
        let mut stream =
            std::net::TcpStream::connect(address.trim_start_matches("http://").trim_end_matches('/')).unwrap();
        write!(stream, "GET /{path} HTTP/1.0\r\n\r\n").unwrap();
        std::io::read_to_string(stream).unwrap().split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    #[track_caller]
    pub fn assert_no_session_left(&self) {
        let sessions =
            || self.web("hiveserver2.jsp").split_once("Total number of sessions: ").unwrap().1.chars().next();
        super::eventually("an end to every session, and so to its queries", || sessions() == Some('0'));
    }

    /// Every address that a process of the sandbox listens on is loopback, and there are this many at least.
    #[track_caller]
    pub fn assert_on_loopback(&self, at_least: usize) {
        let pid = self.status("process");
        // A cluster's daemons and containers all work within the sandbox's folder.
        let home = std::fs::read_link(format!("/proc/{pid}/cwd")).unwrap();
        let is_ours =
            |process: &PathBuf| std::fs::read_link(process.join("cwd")).is_ok_and(|own| own.starts_with(&home));
        let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).filter(is_ours);
        let files = processes.flat_map(|process| std::fs::read_dir(process.join("fd"))).flatten().flatten();
        let links = files.filter_map(|entry| entry.path().read_link().ok());
        let own: Vec<String> = links.map(|link| link.display().to_string()).collect();
        let tables = ["tcp", "tcp6"]
            .map(|table| std::fs::read_to_string(format!("/proc/{pid}/net/{table}")).unwrap_or_default())
            .concat();
        let sockets = tables.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let listening: Vec<&str> = sockets
            .filter(|cells| cells[3] == "0A" && own.contains(&format!("socket:[{}]", cells[9])))
            .map(|cells| cells[1])
            .collect();
        assert!(
            listening.len() >= at_least && listening.iter().all(|address| address.contains("0100007F:")),
            "{listening:?}"
        );
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if let Some(mut watchdog) = self.watchdog.take() {
            drop(watchdog.stdin.take());
            let _ = watchdog.wait();
        }
    }
}

/// Every jar of Hive 4, once a sandbox has fetched them.
pub fn class_path() -> String {
    dirs::cache_dir().unwrap().join("hivetune/hive-4.0.1/lib/*").display().to_string()
}

/// Another build, such as a released one, where the tests are to show what it gets wrong.
pub fn other_program() -> Option<String> {
    std::env::var("HIVETUNE_TEST_PROGRAM").ok()
}

/// Another than the default, where the tests are to run against it.
fn version() -> Option<String> {
    std::env::var("HIVETUNE_TEST_HIVE").ok()
}

pub fn is_hive_3() -> bool {
    version().is_some_and(|version| version.starts_with('3'))
}
