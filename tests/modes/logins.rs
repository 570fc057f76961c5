//! NOSASL, LDAP, TLS, HTTP and bearer tokens, and a URL that does not fit each.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;

use crate::support::services::{Service, assert_is, certificates, free_port, options, sandbox, sh, who};
use crate::support::terminal::Terminal;
use crate::support::{self, run};

const HTTP: &str = ";transportMode=http;httpPath=cliservice";
const ALICE: &[&str] = &["-n", "alice", "-p", "wonder land"];

fn directory(dir: &Path) -> (Service, Vec<String>) {
    let port = free_port();
    let people = "dn: dc=test\nobjectClass: domain\ndc: test\n\ndn: uid=alice,dc=test\nobjectClass: account\nobjectClass: simpleSecurityObject\nuid: alice\nuserPassword: wonder land\n";
    let config = "include /etc/ldap/schema/core.schema\ninclude /etc/ldap/schema/cosine.schema\ndatabase ldif\nsuffix dc=test\ndirectory people\n";
    std::fs::write(dir.join("people.ldif"), people)
        .and_then(|()| std::fs::write(dir.join("slapd.conf"), config))
        .unwrap();
    sh(dir, "mkdir people; slapadd -f slapd.conf -l people.ldif");
    let settings =
        ["=LDAP".to_owned(), format!(".ldap.url=ldap://127.0.0.1:{port}"), ".ldap.baseDN=dc=test".to_owned()];
    (
        Service::start(dir, &format!("slapd -d 0 -f slapd.conf -h ldap://127.0.0.1:{port}"), port),
        settings.map(|rest| format!("hive.server2.authentication{rest}")).into(),
    )
}

#[test]
#[ignore = "starts a Hive of its own"]
fn nosasl_proxy_users_and_beelines_own_files() {
    let hive =
        sandbox(&["--auth", "nosasl"], &["groups", "hosts"].map(|what| format!("hadoop.proxyuser.admin.{what}=*")));
    let plain = hive.url.replace(";auth=noSasl", "");
    assert_is(who(&hive.url, &["-n", "bob"], &[]), "bob");
    assert_is(who(&format!("{};hive.server2.proxy.user=carol", hive.url), &["-n", "admin"], &[]), "carol");
    who(&format!("{};hive.server2.proxy.user=carol", hive.url), &["-n", "bob"], &[])
        .assert_fails_with("proxy privilege");
    who(&plain, &[], &[]).assert_fails_with("add ;auth=noSasl");
    who(&format!("{};ssl=true", hive.url), &[], &[]).assert_fails_with("remove ;ssl=true");
    who(&format!("{plain}{HTTP}"), &[], &[]).assert_fails_with("remove ;transportMode=http");
    let web_ui = hive.status("web UI").replace("http:", "jdbc:hive2:");
    who(&web_ui, &[], &[]).assert_fails_with("speaks HTTP");
    who(&format!("{web_ui}{HTTP}"), &[], &[]).assert_fails_with("check ;httpPath=");

    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, properties: &[(&str, &str)]| {
        let properties: String = properties
            .iter()
            .map(|(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>"))
            .collect();
        std::fs::write(
            dir.path().join(name),
            format!("\u{feff}<?xml version=\"1.0\"?>\r\n<configuration>{properties}</configuration>"),
        )
        .unwrap();
    };
    let unflagged = |flags: &[&str]| {
        let mut command =
            support::command(&[&["sql", "--format", "tsv", "-e", "SELECT logged_in_user() AS who"], flags].concat());
        support::finish(command.env("HOME", dir.path()).env("HIVE_CONF_DIR", dir.path()), b"")
    };
    let port = plain.rsplit(':').next().unwrap().trim_end_matches("/default");
    write(
        "hive-site.xml",
        &[
            ("hive.server2.thrift.bind.host", "127.0.0.1"),
            ("hive.server2.thrift.port", port),
            ("hive.server2.authentication", "NOSASL"),
        ],
    );
    write("beeline-hs2-connection.xml", &[("beeline.hs2.connection.user", "dora")]);
    assert_is(unflagged(&[]), "dora");
    std::fs::remove_file(dir.path().join("beeline-hs2-connection.xml")).unwrap();
    let named = ["erin", "frank"].map(|user| format!("{};user={user}", hive.url));
    write(
        "beeline-site.xml",
        &[
            ("beeline.hs2.jdbc.url.a", &named[0]),
            ("beeline.hs2.jdbc.url.b", &named[1]),
            ("beeline.hs2.jdbc.url.default", "a"),
        ],
    );
    assert_is(unflagged(&[]), "erin");
    assert_is(unflagged(&["-c", "b"]), "frank");
}

#[test]
#[ignore = "needs slapd, openssl and socat"]
fn ldap_over_tls_on_both_transports() {
    let temporary = tempfile::tempdir().unwrap();
    let dir = temporary.path();
    let ((_slapd, mut settings), path) = (directory(dir), dir.display());
    settings.extend(certificates(dir));
    let mut hive = sandbox(&[], &settings);
    let trusting =
        |url: &str, store: &str| format!("{url};ssl=true;sslTrustStore={path}/{store};trustStorePassword=s3cret");
    for store in ["ca.jks", "ca.p12", "ca.pem", "server.crt"] {
        assert_is(who(&trusting(&hive.url, store), ALICE, &[]), "alice");
    }
    let url = trusting(&hive.url, "ca.pem");
    assert_is(who(&format!("{};ssl=true", hive.url), ALICE, &[("SSL_CERT_FILE", &format!("{path}/ca.pem"))]), "alice");
    assert_is(who(&url, &["-n", "alice"], &[("HIVETUNE_PASSWORD", "wonder land")]), "alice");
    std::fs::write(dir.join("password"), "wonder land\r\n").unwrap();
    assert_is(who(&url, &["-n", "alice", "-w", &format!("{path}/password")], &[]), "alice");
    let mut terminal =
        Terminal::start(dir, &["sql", "-u", &url, "-e", "SELECT 'in' || 'side'", "-n", "alice", "-p"], &[]);
    assert!(!terminal.see("Password for alice").press("wonder land\r").see("inside").bytes().contains("wonder"));

    let refused = who(&url, &["-n", "alice", "-p", "hunter2"], &[]);
    refused.assert_fails_with("refused the login");
    assert!(!refused.err.contains("hunter2"));
    who(&hive.url, ALICE, &[]).assert_fails_with("add ;ssl=true");
    who(&format!("{url};auth=noSasl"), &[], &[]).assert_fails_with("remove ;auth=noSasl");
    who(&format!("{};ssl=true", hive.url), ALICE, &[]).assert_fails_with("not trusted");
    who(&url.replace("127.0.0.1", "localhost"), ALICE, &[]).assert_fails_with("use that name in the URL");
    who(&trusting(&hive.url, "ca.jks").replace("s3cret", "wrong"), ALICE, &[]).assert_fails_with("trustStorePassword");

    let pinned = trusting(&hive.url.replace("127.0.0.1", "localhost"), "server.crt");
    who(&pinned, ALICE, &[]).assert_fails_with("sslAnyHost=true");
    assert_is(who(&format!("{pinned};sslAnyHost=true"), ALICE, &[]), "alice");
    who(&format!("{};sslAnyHost=true", url.replace("127.0.0.1", "localhost")), ALICE, &[])
        .assert_fails_with("use that name in the URL");

    // Hive can't ask for a client certificate itself, so a gateway does.
    let (port, server) = (free_port(), hive.url.split('/').nth(2).unwrap().to_owned());
    let _gateway = Service::start(
        dir,
        &format!(
            "socat OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,cert=server.pem,cafile=ca.pem,verify=1 OPENSSL:{server},verify=0"
        ),
        port,
    );
    for (name, start, refusal) in [("named", "-1d", None), ("expired", "-9d", Some("has expired"))] {
        sh(
            dir,
            &format!(
                "keytool -genkeypair -keyalg RSA -dname CN=localhost -startdate {start} -validity 3 -keystore {name}.p12 -storepass s3cret
                 openssl pkcs12 -in {name}.p12 -passin pass:s3cret -nodes -out {name}.pem"
            ),
        );
        let port = free_port();
        let gateway = format!(
            "socat OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,cert={name}.pem,verify=0 OPENSSL:{server},verify=0"
        );
        let _gateway = Service::start(dir, &gateway, port);
        let outcome = who(
            &trusting(&hive.url.replace(&server, &format!("localhost:{port}")), &format!("{name}.p12")),
            ALICE,
            &[],
        );
        match refusal {
            Some(cause) => outcome.assert_fails_with(cause),
            None => assert_is(outcome, "alice"),
        }
    }
    let gated = url.replace(&server, &format!("127.0.0.1:{port}"));
    who(&gated, ALICE, &[]).assert_fails_with("sslKeyStore");
    for store in ["client.jks", "client.p12", "client.pem"] {
        assert_is(
            who(&format!("{gated};twoWay=true;sslKeyStore={path}/{store};keyStorePassword=s3cret"), ALICE, &[]),
            "alice",
        );
    }

    settings.extend(
        ["thrift.http.path=gateway/prod/hive", "xsrf.filter.enabled=true"]
            .map(|setting| format!("hive.server2.{setting}")),
    );
    hive.restart(&options(&["--http"], &settings));
    hive.assert_on_loopback(2);
    let url = trusting(&hive.url, "ca.jks");
    who(&url, ALICE, &[]).assert_fails_with("check ;httpPath=");
    who(&hive.url.replace(HTTP, ""), ALICE, &[]).assert_fails_with("add ;ssl=true and add ;transportMode=http");
    let url = url.replace("cliservice", "gateway/prod/hive");
    who(&url, &["-n", "alice", "-p", "hunter2"], &[]).assert_fails_with("refused the login");
    assert_is(who(&format!("{url};http.header.Authorization=Basic YWxpY2U6d29uZGVyIGxhbmQ="), &[], &[]), "alice");
    // With the directory gone in mid-session, only the cookie can keep the login.
    let mut terminal = Terminal::start(dir, &[&["-u", &url, "-e", "SELECT 1"], ALICE].concat(), &[]);
    terminal.see("revision 1 of 1");
    drop(_slapd);
    terminal.press("p").see("Planned again").press("q").assert_ends_restored();
    hive.assert_no_session_left();
}

#[test]
#[ignore = "needs openssl"]
fn a_bearer_token_logs_in_over_http() {
    let dir = tempfile::tempdir().unwrap();
    let made = sh(
        dir.path(),
        r#"
        encode() { basenc --base64url -w0 | tr -d =; }
        openssl genrsa -out key.pem 2048
        openssl rsa -in key.pem -noout -modulus | cut -d= -f2 | basenc --base16 -d | encode; echo
        signed=$(printf '{"alg":"RS256","kid":"k"}' | encode).$(printf '{"sub":"grace"}' | encode)
        echo "$signed.$(printf %s "$signed" | openssl dgst -sha256 -sign key.pem | encode)""#,
    );
    let (modulus, token) = made.trim().split_once('\n').unwrap();
    let keys = format!(r#"{{"keys":[{{"kty":"RSA","kid":"k","e":"AQAB","n":"{modulus}"}}]}}"#);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = [
        "hive.server2.authentication=JWT".to_owned(),
        format!("hive.server2.authentication.jwt.jwks.url=http://{}/", listener.local_addr().unwrap()),
    ];
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client
                .read(&mut [0; 4096])
                .and_then(|_| write!(client, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{keys}", keys.len()));
        }
    });
    let hive = sandbox(&["--http"], &settings);
    assert_is(who(&format!("{};auth=jwt;jwt={token}", hive.url), &[], &[]), "grace");
    assert_is(who(&format!("{};auth=jwt", hive.url), &[], &[("JWT", token)]), "grace");
    let forged = run(&["sql", "-u", &format!("{};auth=jwt;jwt={token}x", hive.url), "-e", "SELECT 1"]);
    forged.assert_fails_with("refused the ticket or token");
    assert!(!forged.err.contains(token));
}
