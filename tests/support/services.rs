//! The programs around Hive: each runs from a private folder, on loopback, until it is dropped.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::support::sandbox::Sandbox;
use crate::support::{self, Outcome, eventually};

/// These servers live for seconds, so optimizing or verifying their code would never pay.
pub const QUICK_START: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xverify:none -Dderby.system.durability=test";

pub const REALM: &str = "HIVETUNE.TEST";

pub struct Service(Child);

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn shell(dir: &Path, script: &str) -> Command {
    let mut command = Command::new("sh");
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    command
        .args(["-ec", script])
        .current_dir(dir)
        .env("PATH", path)
        .env("KRB5_CONFIG", dir.join("krb5.conf"))
        .env("KRB5_KDC_PROFILE", dir.join("kdc.conf"));
    command
}

#[track_caller]
pub fn sh(dir: &Path, script: &str) -> String {
    let output = shell(dir, script).output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Service {
    /// It leaves `krb5.conf` in the folder, and the keys of these principals in `keytab`.
    pub fn kdc(dir: &Path, principals: &str) -> Service {
        let (path, port) = (dir.display(), free_port());
        let client = format!(
            "[libdefaults]\ndefault_realm = {REALM}\ndns_lookup_kdc = false\ndns_lookup_realm = false\ndns_canonicalize_hostname = false\nqualify_shortname = \"\"\nrdns = false\nudp_preference_limit = 1\nclockskew = 2\n\
         [realms]\n{REALM} = {{\nkdc = 127.0.0.1:{port}\n}}\n"
        );
        let kdc = format!(
            "[kdcdefaults]\nkdc_listen = 127.0.0.1:{port}\nkdc_tcp_listen = 127.0.0.1:{port}\n[realms]\n{REALM} = {{\ndatabase_name = {path}/principals\nkey_stash_file = {path}/stash\n}}\n"
        );
        std::fs::write(dir.join("krb5.conf"), client).and_then(|()| std::fs::write(dir.join("kdc.conf"), kdc)).unwrap();
        sh(
            dir,
            &format!(
                "kdb5_util create -s -P master; for name in {principals}; do kadmin.local addprinc -randkey $name; kadmin.local ktadd -k keytab $name; done"
            ),
        );
        Service::start(dir, "krb5kdc -n", port)
    }

    pub fn start(dir: &Path, command: &str, port: u16) -> Service {
        let mut service = Service(
            shell(dir, &format!("exec {command}")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
        );
        eventually(command, || {
            assert!(service.0.try_wait().unwrap().is_none(), "{command} ended");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        service
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The flags of a sandbox with no sample, and with these settings.
pub fn options(flags: &[&str], settings: &[String]) -> Vec<String> {
    let settings = settings.iter().flat_map(|setting| ["--hiveconf", setting]);
    ["--no-sample"].into_iter().chain(flags.iter().copied()).chain(settings).map(str::to_owned).collect()
}

pub fn sandbox(flags: &[&str], settings: &[String]) -> Sandbox {
    Sandbox::start(&options(flags, settings), &[("JAVA_TOOL_OPTIONS", QUICK_START)])
}

pub fn who(url: &str, flags: &[&str], environment: &[(&str, &str)]) -> Outcome {
    let mut command = support::command(
        &[&["sql", "-u", url, "--format", "tsv", "-e", "SELECT logged_in_user() AS who"], flags].concat(),
    );
    support::finish(command.envs(environment.iter().copied()), b"")
}

#[track_caller]
pub fn assert_is(outcome: Outcome, user: &str) {
    assert_eq!(outcome.out, format!("who\n{user}\n"), "{}", outcome.err);
}

/// A CA, a server and a client certificate, and each as every kind of store.
pub fn certificates(dir: &Path) -> Vec<String> {
    sh(
        dir,
        r#"
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.pem
        for name in server client; do
            openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=$name -CA ca.pem -CAkey ca.key -keyout $name.key -out $name.crt \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
            cat $name.crt $name.key > $name.pem
            openssl pkcs12 -export -in $name.pem -passout pass:s3cret -out $name.p12
            keytool -importkeystore -srckeystore $name.p12 -srcstorepass s3cret -destkeystore $name.jks -deststoretype JKS -deststorepass s3cret
        done
        keytool -importcert -noprompt -file ca.pem -keystore ca.jks -storetype JKS -storepass s3cret
        keytool -importcert -noprompt -file ca.pem -keystore ca.p12 -storetype PKCS12 -storepass s3cret"#,
    );
    let store = [
        "use.SSL=true".to_owned(),
        format!("keystore.path={}/server.jks", dir.display()),
        "keystore.password=s3cret".to_owned(),
    ];
    store.map(|setting| format!("hive.server2.{setting}")).into()
}
