//! TLS, authentication and proxying, through the real nginx and tinyproxy.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use pilotlight_integration::{Host, Process};

use crate::stand_in::{StandIn, cpu_by_window, reserve_port, set_listening};
use crate::support::{PROTOCOLS, collector, host, recorded, small_window};

/// A server of our own, with its files.
pub struct Gateway {
    _process: Process,
    folder: String,
    port: u16,
    _reserved: TcpListener,
}

impl Gateway {
    /// `prepare` writes the configuration for a folder and a port, and returns the arguments.
    fn start(program: &str, prepare: impl FnOnce(&str, u16) -> String) -> Self {
        let mut server = Host::new(program);
        let folder = server.scratch().to_str().unwrap().to_owned();
        let reserved = reserve_port();
        set_listening(&reserved, false);
        let address = reserved.local_addr().unwrap();
        server.command.args(prepare(&folder, address.port()).split(' '));
        let mut process = server.spawn();
        process.wait_until("it listens", |_| TcpStream::connect(address).is_ok());
        Self { _process: process, folder, port: address.port(), _reserved: reserved }
    }

    /// nginx in front of `collector`. `rules` go in its `server` block; `tls` is `ssl` or empty.
    pub fn nginx(collector: &StandIn, tls: &str, rules: &str) -> Self {
        Self::nginx_signed_by("/CN=ca", collector, tls, rules)
    }

    pub fn nginx_signed_by(ca: &str, collector: &StandIn, tls: &str, rules: &str) -> Self {
        Self::start("nginx", |folder, port| {
            make_certificates(folder, ca);
            fs::write(format!("{folder}/users"), "ann:{PLAIN}pass word\n").unwrap();
            let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
            let temporary = temporary.map(|name| format!("{name}_temp_path {name};")).concat();
            let configuration = format!(
                "daemon off; master_process off; pid pid; events {{}}
                 http {{ {temporary} access_log off; server {{
                   listen 127.0.0.1:{port} {tls}; listen 127.0.0.2:{port} {tls};
                   ssl_certificate server.pem; ssl_certificate_key server.key;
                   {rules}
                   location / {{ proxy_pass {}; proxy_set_header Host $host; }} }} }}",
                collector.url()
            );
            fs::write(format!("{folder}/nginx.conf"), configuration).unwrap();
            format!("-e stderr -p {folder} -c nginx.conf")
        })
    }

    fn url(&self, scheme: &str) -> String {
        format!("{scheme}://localhost:{}", self.port)
    }

    /// For a client that cannot look up `localhost`.
    pub fn second_url(&self) -> String {
        format!("https://127.0.0.2:{}", self.port)
    }

    pub fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }
}

fn make_certificates(folder: &str, ca: &str) {
    let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
                -addext subjectAltName=DNS:localhost,IP:127.0.0.2";
    for (name, options) in [("ca", ""), ("server", leaf), ("client", leaf), ("stranger", "")] {
        let arguments = format!(
            "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
             -keyout {name}.key -out {name}.pem {options}"
        );
        let mut openssl = Command::new("openssl");
        // The encoding of names that public CAs use, and that a client compares.
        fs::write(format!("{folder}/names"), "[req]\nstring_mask=default\n").unwrap();
        let subject = if name == "ca" { ca.into() } else { format!("/CN={name}") };
        openssl.args(["req", "-config", "names", "-subj", &subject]);
        let made = openssl.current_dir(folder).args(arguments.split_whitespace()).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    }
}

fn refusal(settings: &[(&str, &str)]) -> String {
    collector(settings).push(&small_window()).unwrap_err().to_string()
}

#[test]
#[ignore = "needs nginx: run .ci/tools/delivery"]
fn a_private_ca_is_trusted_once_it_is_named_and_not_before() {
    let server = StandIn::start();
    let nginx = Gateway::nginx(&server, "ssl", "");
    let (url, ca) = (nginx.url("https"), nginx.file("ca.pem"));
    let unknown = refusal(&[("URL", &url), ("CA_FILE", &nginx.file("stranger.pem"))]);
    assert!(unknown.contains("unknown CA") && unknown.contains("PILOTLIGHT_CA_FILE"), "{unknown}");
    let other_name = refusal(&[("URL", &url.replace("localhost", "127.0.0.1")), ("CA_FILE", &ca)]);
    assert!(other_name.contains("not valid for name"), "{other_name}");
    let no_certificate = refusal(&[("URL", &url), ("CA_FILE", &nginx.file("ca.key"))]);
    assert!(
        no_certificate.ends_with("ca.key holds no certificate in PEM form"),
        "{no_certificate}"
    );

    let store = nginx.file("store");
    fs::create_dir(&store).unwrap();
    fs::copy(&ca, Path::new(&store).join("0a1b2c3d.0")).unwrap();
    let mut stdout = String::new();
    for (variable, value) in
        [("PILOTLIGHT_CA_FILE", &ca), ("SSL_CERT_FILE", &ca), ("SSL_CERT_DIR", &store)]
    {
        let mut host = host("tokio").set("URL", &url);
        host.command.env(variable, value);
        stdout += &host.run().stdout;
    }
    assert_eq!(cpu_by_window(&server.windows()), recorded(&stdout));
}

#[test]
#[ignore = "needs nginx: run .ci/tools/delivery"]
fn a_client_certificate_is_presented_and_can_rotate() {
    let server = StandIn::start();
    let nginx =
        Gateway::nginx(&server, "ssl", "ssl_client_certificate ca.pem; ssl_verify_client on;");
    let (url, ca, own) = (nginx.url("https"), nginx.file("ca.pem"), nginx.file("own.pem"));
    let without = refusal(&[("URL", &url), ("CA_FILE", &ca)]);
    assert!(without.contains("No required SSL certificate"), "{without}");

    let (certificate, key) = (nginx.file("client.pem"), nginx.file("client.key"));
    let apart = [("CLIENT_CERT_FILE", &*certificate), ("CLIENT_KEY_FILE", &key)];
    collector(&[[("URL", &*url), ("CA_FILE", &ca)], apart].concat()).push(&small_window()).unwrap();

    let mut collector = collector(&[("URL", &url), ("CA_FILE", &ca), ("CLIENT_CERT_FILE", &own)]);
    for (name, is_accepted) in [("stranger", false), ("client", true)] {
        let part = |ending| fs::read_to_string(nginx.file(&format!("{name}.{ending}"))).unwrap();
        // In one file, and as Windows saves it.
        let saved = format!("\u{feff}{}{}", part("pem"), part("key")).replace('\n', "\r\n");
        fs::write(&own, saved).unwrap();
        assert_eq!(collector.push(&small_window()).is_ok(), is_accepted, "{name}");
    }
    assert_eq!(server.windows().len(), 2);
}

#[test]
#[ignore = "needs nginx: run .ci/tools/delivery"]
fn every_protocol_passes_basic_and_bearer_authentication() {
    let server = StandIn::start();
    let basic = Gateway::nginx(&server, "", "auth_basic closed; auth_basic_user_file users;");
    let rule = r#"if ($http_authorization != "Bearer t0ken") { return 401; }"#;
    let bearer = Gateway::nginx(&server, "", rule);
    for protocol in PROTOCOLS {
        let path = if protocol == "post" { "/upload" } else { "" };
        let (basic, bearer) = (basic.url("http") + path, bearer.url("http") + path);
        let in_url = basic.replace("//", "//ann:pass%20word@");
        for right in [
            &[("URL", &*basic), ("USERNAME", "ann"), ("PASSWORD", "pass word")][..],
            &[("URL", &in_url)],
            &[("URL", &bearer), ("TOKEN", "t0ken")],
            &[("URL", &bearer), ("HEADERS", "Authorization=Bearer t0ken")],
        ] {
            collector(&[right, &[("PROTOCOL", protocol)]].concat()).push(&small_window()).unwrap();
        }
        for url in [&basic, &bearer] {
            let wrong = refusal(&[("URL", url), ("PROTOCOL", protocol), ("TOKEN", "wrong")]);
            assert!(wrong.starts_with("HTTP 401 Unauthorized (check the credentials"), "{wrong}");
        }
    }
    assert_eq!(server.windows().len(), 16);
}

#[test]
#[ignore = "needs nginx: run .ci/tools/delivery"]
fn requests_go_through_a_proxy_that_wants_credentials() {
    let server = StandIn::start();
    let rule = r#"if ($http_proxy_authorization != "Basic YW5uOnB3") { return 407; }"#;
    let proxy = Gateway::nginx(&server, "", rule);
    // A collector of ours that only the proxy leads past.
    let bypassed = StandIn::start();
    let url = bypassed.url();
    assert!(refusal(&[("URL", &url), ("PROXY", &proxy.url("http"))]).starts_with("HTTP 407"));
    let with_credentials = proxy.url("http").replace("//", "//ann:pw@");
    let ended = host("exit").set("URL", &url).set("PROXY", with_credentials).run();
    assert_eq!(cpu_by_window(&server.windows()), recorded(&ended.stdout));
    assert_eq!(bypassed.state().requests.len(), 0);
}

#[test]
#[ignore = "needs nginx and tinyproxy: run .ci/tools/delivery"]
fn https_goes_through_a_proxys_tunnel() {
    let server = StandIn::start();
    let nginx = Gateway::nginx(&server, "ssl", "");
    let proxy = Gateway::start("tinyproxy", |folder, port| {
        let rules = format!(
            "Listen 127.0.0.1\nPort {port}\nConnectPort {}\nBasicAuth ann pw\n",
            nginx.port
        );
        fs::write(format!("{folder}/rules"), rules).unwrap();
        format!("-d -c {folder}/rules")
    });
    let push = |proxy: &str| {
        let (url, ca) = (nginx.url("https"), nginx.file("ca.pem"));
        collector(&[("URL", &url), ("CA_FILE", &ca), ("PROXY", proxy)]).push(&small_window())
    };
    let refused = push(&proxy.url("http")).unwrap_err().to_string();
    assert!(refused.contains("proxy"), "{refused}");
    push(&format!("ann:pw@127.0.0.1:{}", proxy.port)).unwrap();
    assert_eq!(server.windows().len(), 1);
    assert_eq!(server.state().requests[0].header("proxy-authorization"), "");
}
