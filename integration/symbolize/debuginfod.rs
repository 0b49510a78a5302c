//! Downloads, from the real server and from stand-ins that misbehave, all on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Child;
use std::time::{Duration, Instant};

use crate::{Deployment, Ran};

impl Deployment {
    fn symbolize_from(&self, urls: &str) -> Ran {
        self.run(&format!(
            "DEBUGINFOD_TIMEOUT=2 DEBUGINFOD_URLS='{urls}' pilotlight symbolize in -o out.pb.gz"
        ))
    }

    fn cached_files(&self) -> usize {
        self.workshop.run("mkdir -p cache; find cache -type f").lines().count()
    }
}

/// Answers every request alike, or not at all, and returns its address.
fn stand_in(answer: Option<Vec<u8>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let lines = BufReader::new(&connection).lines().map_while(Result::ok);
            lines.take_while(|line| answer.is_none() || !line.is_empty()).for_each(drop);
            let _ = connection.write_all(answer.as_deref().unwrap_or_default());
        }
    });
    address
}

fn reply(status: &str, length: usize, body: &[u8]) -> Option<Vec<u8>> {
    let head =
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n");
    Some([head.as_bytes(), body].concat())
}

#[test]
fn a_server_that_fails_is_named_without_its_password_and_leaves_nothing_in_the_cache() {
    let deployment = Deployment::new();
    let file = std::fs::read(deployment.workshop.path("debug/small.debug")).unwrap();
    let mut all = String::new();
    for (answer, reason) in [
        (reply("404 Not Found", 0, b""), "no server has it"),
        (reply("503 Service Unavailable", 0, b""), "it answered 503"),
        (reply("200 OK", 7, b"Log in!"), "something other than this build"),
        (reply("200 OK", file.len(), &file[..999]), "the download failed"),
        (None, "timed out"),
    ] {
        let is_silent = answer.is_none();
        let url = format!("http://user:hunter2@{}/", stand_in(answer));
        let ran = deployment.symbolize_from(&url);
        assert!(ran.code == 1 && ran.stderr.contains(reason), "{reason}");
        assert!(!(ran.stderr + &ran.stdout).contains("hunter2"));
        assert!(deployment.cached_files() == 0 && !deployment.output_is_resolved());
        if !is_silent {
            all += &format!("{url} ");
        }
    }
    let good = stand_in(reply("200 OK", file.len(), &file));
    let ran = deployment.run(&format!(
        "DEBUGINFOD_MAXSIZE=999 DEBUGINFOD_URLS={good} pilotlight symbolize in -o out.pb.gz"
    ));
    assert!(ran.stderr.contains("larger than DEBUGINFOD_MAXSIZE"));
    assert_eq!(deployment.symbolize_from(&(all + &good)).code, 0);
    assert!(deployment.output_is_resolved());
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs debuginfod: run .ci/tools/symbols"]
fn the_real_server_supplies_the_debug_file_once() {
    let deployment = Deployment::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let url = format!("http://127.0.0.1:{port}");
    let script = format!("exec debuginfod -p {port} -d :memory: -F debug >log 2>&1");
    let server = Server(deployment.workshop.command(&script).spawn().unwrap());
    // It answers before it has scanned the folder.
    let began = Instant::now();
    while deployment.symbolize_from(&url).code != 0 {
        assert!(
            began.elapsed() < Duration::from_secs(60),
            "{}",
            deployment.workshop.run("cat log")
        );
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(deployment.output_is_resolved());

    // A build that it does not know is no error of the server's.
    let mut unknown = deployment.image.clone();
    unknown.build_id = "0123456789abcdef".into();
    let profile = unknown.profile(unknown.text.clone()).encode_gzip();
    std::fs::write(deployment.workshop.path("unknown"), profile).unwrap();
    let ran =
        deployment.run(&format!("DEBUGINFOD_URLS={url} pilotlight report unknown --symbolize"));
    assert!(ran.code == 0 && ran.stderr.contains("no server has it"));

    // The cache serves us and elfutils alike.
    drop(server);
    assert_eq!(deployment.symbolize_from(&url).code, 0);
    let find =
        format!("DEBUGINFOD_URLS={url} debuginfod-find debuginfo {}", deployment.image.build_id);
    assert_eq!(deployment.run(&find).code, 0);
}
