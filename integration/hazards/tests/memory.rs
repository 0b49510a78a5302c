//! The agent's frees must not change how glibc treats the host's memory.

#![cfg(target_env = "gnu")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use pilotlight_integration::{Ended, Host};

fn host(scenario: &str) -> Host {
    Host::new(env!("CARGO_BIN_EXE_storms")).arg(scenario)
}

#[track_caller]
fn assert_as_without_the_agent(ended: &Ended) {
    let (first, second) = (ended.fact("kept"), ended.fact("kept_the_second_time"));
    assert!(first < 3.0, "{first} MiB stayed resident");
    assert!(second > 50.0, "glibc no longer adapts to the host: {second} MiB stayed");
}

#[test]
fn large_buffers_go_back_to_the_system_after_a_window_and_a_dump() {
    let mut process = host("large_buffers").spawn();
    process.wait_until("a window", |process| !process.files("cpu").is_empty());
    let ended = process.finish();
    crate::assert_sampled(&ended, &["burn"]);
    assert_as_without_the_agent(&ended);
}

#[test]
fn large_buffers_go_back_to_the_system_after_a_push_and_a_scrape() {
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", collector.local_addr().unwrap());
    let mut process = host("large_buffers").set("URL", url).set("LISTEN", "127.0.0.1:0").spawn();
    let (pushed, pushes) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut push in collector.incoming().map(|stream| BufReader::new(stream.unwrap())) {
            let head = (&mut push).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
            let length = |it: String| it.strip_prefix("content-length: ")?.parse::<usize>().ok();
            let mut body = vec![0; head.filter_map(length).sum()];
            push.read_exact(&mut body).unwrap();
            push.get_mut().write_all(b"HTTP/1.1 204 OK\r\nconnection: close\r\n\r\n").unwrap();
            _ = pushed.send(());
        }
    });
    process.wait_until("a push", |_| pushes.try_recv().is_ok());
    let status = process.output("stdout");
    let address = status.split("serving: http://").nth(1).unwrap().split('/').next().unwrap();
    for page in ["history", "flamegraph"] {
        let (mut scrape, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
        write!(scrape, "GET /debug/pprof/{page} HTTP/1.0\r\nhost: {address}\r\n\r\n").unwrap();
        scrape.read_to_end(&mut answer).unwrap();
        assert!(answer.starts_with(b"HTTP/1.0 200"), "{}", answer.escape_ascii());
    }
    assert_as_without_the_agent(&process.finish());
}

#[test]
fn in_an_arena_that_the_agent_shares_they_go_back_with_the_next_window() {
    let mut host = host("large_buffers_then_a_window");
    host.command.env("MALLOC_ARENA_MAX", "1");
    let kept = host.run().fact("kept");
    assert!(kept < 6.0, "{kept} MiB stayed resident");
}
