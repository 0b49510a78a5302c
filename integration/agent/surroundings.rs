//! Time that jumps.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use pilotlight::profile::Profile;
use pilotlight_integration::{Process, Recorded};

use crate::host;

/// Preloaded, it moves the system clock by the seconds in the file `$STEP`.
const STEPPED_CLOCK: &str = r#"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME) {
        char seconds[16] = "";
        int file = open(getenv("STEP"), O_RDONLY);
        if (read(file, seconds, 15) > 0) time->tv_sec += atol(seconds);
        close(file);
    }
    return result;
}"#;

/// A collector for plain POSTs: its URL, and what it receives.
fn collector() -> (String, Receiver<Profile>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (sender, received)) =
        (format!("http://{}/", listener.local_addr().unwrap()), mpsc::channel());
    thread::spawn(move || {
        for connection in listener.incoming() {
            let mut reader = BufReader::new(connection.unwrap());
            let headers =
                (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let length = headers
                .filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                .last();
            let mut body = vec![0; length.unwrap()];
            reader.read_exact(&mut body).unwrap();
            let _ = sender.send(Profile::decode(&body).unwrap());
            reader
                .get_mut()
                .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
                .unwrap();
        }
    });
    (url, received)
}

#[test]
fn windows_and_pushes_go_on_after_a_stop_and_after_steps_of_the_clock() {
    let (url, received) = collector();
    let mut host =
        host("work_until_told").set("URL", url).set("PROTOCOL", "post").set("WINDOW", "200ms");
    let [source, library, step] =
        ["clock.c", "clock.so", "step"].map(|name| host.scratch().join(name));
    std::fs::write(&source, STEPPED_CLOCK).unwrap();
    assert!(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .args([&library, &source])
            .status()
            .unwrap()
            .success()
    );
    host.command.env("LD_PRELOAD", library).env("STEP", &step);

    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    let expect = |process: &mut Process, what: &str, expected_days: i64| {
        process.wait_until(what, |_| {
            received.try_iter().any(|window| {
                let header = window.header();
                let days = ((header.time_nanos / 1_000_000_000 - now) as f64 / 86_400.0).round();
                assert!((0..600_000_000_000).contains(&header.duration_nanos));
                days as i64 == expected_days && Recorded::of([&window]).under("late") > 0.0
            })
        });
    };
    let mut process = host.spawn();
    expect(&mut process, "a window", 0);
    process.signal(libc::SIGSTOP);
    thread::sleep(std::time::Duration::from_secs(1));
    process.signal(libc::SIGCONT);
    for days in [-1, 2, 0] {
        std::fs::write(&step, (days * 86_400).to_string()).unwrap();
        expect(&mut process, "a window after a step", days);
    }
    process.finish();
}
