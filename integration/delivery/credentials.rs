//! Where credentials go, and where they must not.

use std::fs;

use crate::stand_in::{Answer, Response, StandIn, pprof};
use crate::support::{PROTOCOLS, collector, files_below, host, small_window};

#[test]
fn a_token_file_is_read_for_each_request() {
    let (server, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    let file = folder.path().join("token");
    let mut collector =
        collector(&[("URL", &server.url()), ("TOKEN_FILE", file.to_str().unwrap())]);
    let missing = collector.push(&small_window()).unwrap_err();
    assert!(
        missing.is_temporary() && missing.to_string().starts_with("cannot read /"),
        "{missing}"
    );
    fs::write(&file, b"\xff\xfet\0\r\0\n\0").unwrap();
    assert!(collector.push(&small_window()).unwrap_err().to_string().contains("UTF-16"));
    for saved in ["first\n", "\u{feff}second\r\n"] {
        fs::write(&file, saved).unwrap();
        collector.push(&small_window()).unwrap();
    }
    let requests = server.state().requests.clone();
    assert!(
        requests.iter().map(|it| it.header("authorization")).eq(["Bearer first", "Bearer second"])
    );
    server.answer(Answer::With(Response::new(401)));
    assert!(collector.push(&small_window()).unwrap_err().is_temporary());
}

#[test]
fn only_a_redirect_that_stays_and_repeats_the_post_is_followed() {
    let elsewhere = StandIn::start();
    for (status, target, is_followed) in [
        (307, "/upload".to_owned(), true),
        (308, "/upload".into(), true),
        (302, "/upload".into(), false),
        (307, elsewhere.url() + "/upload", false),
    ] {
        let redirect = Answer::With(Response::new(status).header("Location", &target));
        let server = StandIn::scripted(move |number, _| match number {
            0 => redirect.clone(),
            _ => Answer::AsTheRealOne,
        });
        let settings = [("URL", &*server.url()), ("PROTOCOL", "post"), ("TOKEN", "hunter2")];
        let outcome = collector(&settings).push(&small_window());
        assert_eq!(server.windows().len(), usize::from(is_followed));
        match outcome {
            Ok(()) => {
                assert_eq!(server.state().requests[1].header("authorization"), "Bearer hunter2")
            }
            Err(error) => assert!(error.to_string().contains(&format!("redirect to {target}"))),
        }
    }
    assert_eq!(elsewhere.state().requests.len(), 0);
}

#[test]
fn secrets_stay_out_of_logs_status_and_files_even_when_quoted_back() {
    let server = StandIn::scripted(|_, request| {
        let quoted = [&request.target, request.header("authorization"), request.header("x-key")];
        Answer::With(Response::new(503).body("text/plain", quoted.join(" ")))
    });
    for protocol in PROTOCOLS {
        let url = format!("http://user:hunter2@127.0.0.1:{}/?key=hunter3", server.port());
        let host = host("stop").set("URL", url).set("PROTOCOL", protocol);
        let ended = host.set("HEADERS", "X-Key: hunter4").set("LISTEN_TOKEN", "hunter5").run();
        assert!(ended.stdout.contains("last error: HTTP 503") && ended.stderr.contains("[hidden]"));
        for file in files_below(ended.scratch(), "") {
            let contents = pprof::plain(&fs::read(&file).unwrap()).unwrap();
            let text = format!("{file:?} {}", String::from_utf8_lossy(&contents));
            assert!(!text.contains("hunter") && !text.contains("dXNlcjpodW50ZXIy"), "{text}");
        }
    }
    assert_eq!(server.state().requests[0].header("authorization"), "Basic dXNlcjpodW50ZXIy");
}
