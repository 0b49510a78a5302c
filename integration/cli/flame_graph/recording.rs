//! A folder with every kind of profile, and the awkward times of a real service.

use std::ops::Range;

use fastrand::Rng;
use pilotlight::profile::{Builder, Function, Line, Profile, ValueType};

use crate::support::{Desk, SECOND, TWO_PM};

/// Each with its sample types, as `name/unit`.
pub const KINDS: &[(&str, &[&str])] = &[
    ("cpu", &["samples/count", "cpu/nanoseconds"]),
    ("wall", &["wall/nanoseconds"]),
    (
        "heap",
        &["alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes", "peak_space/bytes"],
    ),
    ("await", &["open_waits/count", "await/nanoseconds"]),
];

/// Pids with their windows, in seconds after two o'clock. The first has a short window at each end,
/// the second is out of step with it and ends early, and the third begins after a gap.
const PROCESSES: &[(u32, &[i64])] =
    &[(7, &[0, 4, 14, 24, 34, 36]), (8, &[7, 17, 27]), (9, &[60, 70, 80])];

const STACKS: &[&str] = &[
    "clone3 tokio::runtime::run shop::handle shop::parse serde::read memchr",
    "clone3 tokio::runtime::run shop::handle shop::parse shop::parse std::map shop::parse::{{closure}} serde::read",
    "clone3 tokio::runtime::run shop::handle core::future::poll regex::find shop::key",
    "clone3 tokio::runtime::run shop::handle shop::draw::{{closure}} 0x1234",
    "clone3 tokio::runtime::run shop::handle core::future::poll",
    "clone3 tokio::runtime::run shop::handle",
    "clone3 tokio::runtime::run hyper::flush write",
    "clone3 tokio::runtime::run",
    "shop::main shop::parse memchr",
    "clone3 pilotlight::os::thread::run write",
    "[truncated] serde::read memchr",
    "[truncated] shop::parse memchr",
    "[unsampled]",
];

pub struct File {
    pub path: String,
    pub kind: &'static str,
    pub seconds: Range<i64>,
}

pub fn record(desk: &Desk) -> Vec<File> {
    let (mut random, mut files) = (Rng::with_seed(5), Vec::new());
    for &(kind, types) in KINDS {
        for &(pid, times) in PROCESSES {
            for seconds in times.windows(2).map(|pair| pair[0]..pair[1]) {
                let mut profile = random_profile(types, &mut random);
                let header = profile.header_mut();
                header.time_nanos = (TWO_PM + seconds.start) * SECOND;
                header.duration_nanos = (seconds.end - seconds.start) * SECOND;
                let comments = format!("service=shop,kind={kind},pid={pid},warning: a <b> c");
                header.comments = comments.split(',').map(String::from).collect();
                let path =
                    format!("agent/shop/{kind}-20250301T{:06}Z-{pid}-0.pb.gz", seconds.start);
                desk.write(&path, profile.encode_gzip());
                files.push(File { path, kind, seconds });
            }
        }
    }
    files
}

fn random_profile(types: &[&str], random: &mut Rng) -> Profile {
    let types = Vec::from_iter(types.iter().map(|each| each.split_once('/').unwrap()));
    let mut builder = Builder::new(types.iter().map(|&(name, unit)| ValueType::new(name, unit)));
    for stack in STACKS.iter().cycle().take(3 * STACKS.len()) {
        let frames = stack.split(' ').rev().map(|name| match &name[..1] {
            "[" => builder.frame(name),
            "0" => builder.location(None, 0x1234, &[]),
            _ => {
                let mut function = Function::default();
                let folder = if name.starts_with("shop") { "src" } else { "/registry/src/lib" };
                function.name = builder.string(name);
                function.filename = builder.string(&format!("{folder}/lib.rs"));
                let line = Line::new(builder.function(function), random.i64(10..12));
                builder.location(None, 0, &[line])
            }
        });
        let frames = Vec::from_iter(frames);
        let mut labels = vec![builder.text_label("route", ["a", "b", "c"][random.usize(..3)])];
        labels.extend(random.bool().then(|| builder.text_label("slow", "true")));
        let value =
            |&(_, unit): &(_, &str)| random.i64(1..if unit == "count" { 9 } else { 1 << 26 });
        builder.sample(&frames, &labels, &Vec::from_iter(types.iter().map(value)));
    }
    builder.finish()
}
