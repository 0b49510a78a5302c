//! The agent's bound on memory, with all that strains it at once.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use pilotlight::profile::{Line, Profile, Sample};
use pilotlight_integration::Host;

use crate::stand_in::{Answer, StandIn};
use crate::support::{blocked_folder, told};

const BOUND_MIB: f64 = 64.0;

fn host() -> Host {
    Host::new(env!("CARGO_BIN_EXE_allocating-host"))
}

/// Asks for the heap's flame graph, and reads only the status.
fn stall(address: &str) -> (TcpStream, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET /flamegraph?kind=heap HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
    let mut start = *b"HTTP/1.1 ???";
    stream.read_exact(&mut start).unwrap();
    (stream, String::from_utf8_lossy(&start[9..]).into_owned())
}

fn bytes_under_allocate(profile: &Profile) -> i64 {
    let is_wanted = |line: &Line| profile.function_name(line.function).ends_with("host::allocate");
    let is_under = |sample: &Sample<'_>| {
        sample.stack.iter().any(|&frame| profile.location(frame).lines.iter().any(is_wanted))
    };
    profile.samples().filter(is_under).map(|sample| sample.values[1]).sum()
}

#[test]
fn a_flame_graph_stalled_readers_a_dump_and_an_outage_with_no_folder_stay_within_64_mib() {
    let without_agent = host().set("ENABLED", false).run().fact("peak KiB");

    let collector = StandIn::start();
    collector.refuse_connections(true);
    let host = host().set("URL", collector.url()).set("LISTEN", 0);
    let blocked = blocked_folder(host.scratch());
    let (mut process, began) = (host.spawn(), Instant::now());
    process.tell("address");
    let address = told(&mut process, "listening");

    // They come while the history and the queues fill, and the last when both are full.
    let mut readers = Vec::new();
    for reader in 1..=20 {
        sleep(Duration::from_millis(10_000 + 1500 * reader).saturating_sub(began.elapsed()));
        if reader == 20 {
            process.tell("fill");
            process.wait_for("filled");
        }
        if reader % 10 == 0 {
            process.tell("dump");
        }
        readers.push(stall(&address));
    }
    process.wait_for("dumped: false");
    assert!(readers.iter().all(|(_, status)| status == "200" || status == "503"));
    let (mut reader, _) = readers.into_iter().rfind(|(_, status)| status == "200").unwrap();
    let mut page = String::new();
    reader.read_to_string(&mut page).unwrap();
    assert!(page.contains("allocating_host::allocate") && page.contains("[folded]"));

    collector.answer(Answer::AsTheRealOne);
    collector.refuse_connections(false);
    std::fs::remove_file(blocked).unwrap();
    for flushes in 1.. {
        process.tell("flush");
        process
            .wait_until("a flush", |it| it.output("stdout").matches("flushed").count() == flushes);
        if process.output("stdout").contains("flushed: Ok") {
            break;
        }
        assert!(flushes < 10, "{}{}", process.output("stdout"), process.output("stderr"));
    }
    let ended = process.finish();
    let added = (ended.fact("peak KiB") - without_agent) / 1024.0;
    println!("the agent added {added:.1} MiB at the peak");
    assert!(added <= BOUND_MIB);

    let windows = ended.profiles("heap-");
    assert!((windows.len() as f64) < ended.fact("windows") - 1.0, "no windows were merged");
    let share = windows.iter().map(bytes_under_allocate).sum::<i64>() as f64
        / ended.fact("bytes allocated");
    assert!((0.95..1.05).contains(&share), "{share} of the bytes are under their function");
}
