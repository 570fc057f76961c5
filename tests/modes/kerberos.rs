//! Kerberos from a ticket cache, with a KDC of the test's own.

use crate::support::sandbox::Sandbox;
use crate::support::services::{QUICK_START, REALM, Service, assert_is, options, sh, who};
use crate::support::{self, eventually};

#[test]
#[ignore = "needs krb5-kdc, krb5-admin-server and krb5-user"]
fn every_protection_level_http_and_the_web_ui() {
    let temporary = tempfile::tempdir().unwrap();
    let (dir, path) = (temporary.path(), temporary.path().display());
    let _kdc = Service::kdc(dir, "hive/localhost HTTP/localhost alice");
    sh(dir, "kinit -c good -kt keytab alice; kinit -c brief -l 1s -kt keytab alice");

    let settings = |level: &str| {
        let own = [
            "authentication=KERBEROS".to_owned(),
            format!("authentication.kerberos.principal=hive/localhost@{REALM}"),
            format!("authentication.kerberos.keytab={path}/keytab"),
            format!("thrift.sasl.qop={level}"),
            "webui.use.spnego=true".to_owned(),
            format!("webui.spnego.principal=HTTP/localhost@{REALM}"),
            format!("webui.spnego.keytab={path}/keytab"),
        ];
        let hadoop = [
            "hadoop.security.authentication=kerberos".to_owned(),
            format!("yarn.resourcemanager.principal=hive/localhost@{REALM}"),
        ];
        own.map(|setting| format!("hive.server2.{setting}")).into_iter().chain(hadoop).collect::<Vec<_>>()
    };
    let (config, java) =
        (format!("{path}/krb5.conf"), format!("{QUICK_START} -Djava.security.krb5.conf={path}/krb5.conf"));
    let with_cache =
        |cache: &str, url: &str| who(url, &[], &[("KRB5_CONFIG", &config), ("KRB5CCNAME", &format!("{path}/{cache}"))]);
    let kerberised =
        |hive: &Sandbox| format!("{};principal=hive/_HOST@{REALM}", hive.url.replace("127.0.0.1", "localhost"));

    let mut hive = Sandbox::start(&options(&[], &settings("auth-conf")), &[("JAVA_TOOL_OPTIONS", &java)]);
    let url = kerberised(&hive);
    assert_is(with_cache("good", &url), "alice");
    assert_is(with_cache("good", &format!("{};principal=hive/localhost@{REALM}", hive.url)), "alice");
    with_cache("none", &url).assert_fails_with("no Kerberos ticket; run kinit");
    with_cache("good", &hive.url).assert_fails_with("add ;principal=");
    with_cache("good", &url.replace("hive/", "other/")).assert_fails_with("check ;principal=");
    with_cache("good", &format!("{url};saslQop=auth")).assert_fails_with("write ;saslQop=auth-conf");
    eventually("the ticket expire", || with_cache("brief", &url).err.contains("has expired; run kinit again"));

    let mut top = support::command(&["top", "--once", "--format", "json", "-u", &url]);
    let seen = support::finish(top.env("KRB5_CONFIG", &config).env("KRB5CCNAME", dir.join("good")), b"").json();
    assert_eq!(seen["complete"], true, "{seen:#}");

    for (flags, level) in [(&[][..], "auth-int"), (&[], "auth"), (&["--http"], "auth")] {
        hive.restart(&options(flags, &settings(level)));
        assert_is(with_cache("good", &format!("{};saslQop={level}", kerberised(&hive))), "alice");
    }
    with_cache("good", &hive.url).assert_fails_with("add ;principal=");
}
