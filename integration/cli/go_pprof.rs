//! The same work done by Go's pprof and by us, on seeded random profiles and on `default.pgo`.

use std::collections::BTreeMap;
use std::process::{Command, Output};
use std::sync::LazyLock;

use pilotlight::profile::{Builder, Function, Line, Mapping, Profile, ValueType};

use crate::support::Desk;

const SEEDS: u64 = 25;
const TYPES: [&str; 3] = ["samples", "space", "inuse_space"];

fn go(arguments: &[&str]) -> String {
    let output = Command::new("go").args(arguments).output().expect("Go is installed");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn pprof(desk: &Desk, arguments: &str) -> Output {
    static PPROF: LazyLock<String> = LazyLock::new(|| go(&["tool", "-n", "pprof"]));
    let mut command = Command::new(&*PPROF);
    command.arg("-symbolize=none").args(arguments.split_whitespace());
    command.current_dir(desk.path("")).output().unwrap()
}

/// The profile that Go's compiler is optimized with.
fn default_pgo() -> Vec<u8> {
    std::fs::read(format!("{}/src/cmd/compile/default.pgo", go(&["env", "GOROOT"]))).unwrap()
}

/// The functions `f0` to `f11` and `.f3`, with inlining, recursion and labels, in two images that
/// each seed loads elsewhere.
fn random_profile(seed: u64) -> Profile {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut builder = Builder::new(TYPES.map(|name| ValueType::new(name, "count")));
    let header = builder.header_mut();
    (header.time_nanos, header.duration_nanos) = (random.i64(1..1 << 60), random.i64(0..1 << 40));
    (header.period_type, header.period) = (ValueType::new("samples", "count"), random.i64(1..9));
    header.comments = vec![format!("comment {}", random.u8(..3))];
    header.default_sample_type = random.choice(["", "", "samples", "space"]).unwrap().into();
    let images = ["app", "lib.so"].map(|name| {
        let mut mapping = Mapping::default();
        mapping.memory_start = random.u64(1..1 << 20) << 12;
        mapping.memory_limit = mapping.memory_start + 0x3000 - random.u64(..0x800);
        mapping.filename = builder.string(&format!("/nowhere/{name}"));
        mapping.has_functions = true;
        (builder.mapping(mapping), mapping.memory_start)
    });
    for _ in 0..random.usize(1..60) {
        let location = |_| {
            let offset = random.u64(1..30);
            let line = |depth| {
                let number = (offset * 5 + depth * 7) % 13;
                let mut function = Function::default();
                function.name =
                    builder.string(&if number == 12 { ".f3".into() } else { format!("f{number}") });
                function.filename = builder.string(&format!("m{}.rs", number % 3));
                Line::new(builder.function(function), offset as i64)
            };
            let lines: Vec<_> = (0..=offset % 3).map(line).collect();
            let (mapping, start) = images[offset as usize % 2];
            builder.location(Some(mapping), start + offset, &lines)
        };
        let stack: Vec<_> = (0..=seed % 7).map(location).collect();
        let labels = [
            builder.text_label("thread", ["a", "b"][random.usize(..2)]),
            builder.id_label("cpu", random.i64(0..2)),
        ];
        let values = TYPES.map(|_| random.i64(0..4) * random.i64(0..1000));
        builder.sample(
            &stack[random.usize(..stack.len())..],
            &labels[random.usize(..3)..],
            &values,
        );
    }
    builder.finish()
}

/// The summed values by everything that identifies a sample.
fn samples(profile: &Profile) -> BTreeMap<String, Vec<i64>> {
    let frames: Vec<_> = (profile.locations())
        .map(|(_, location)| {
            let image = location.mapping.map(|id| profile.string(profile.mapping(id).filename));
            let lines =
                location.lines.iter().map(|line| (profile.function_name(line.function), line.line));
            format!("{image:?} {:#x} {:?};", location.address, lines.collect::<Vec<_>>())
        })
        .collect();
    let mut sums = BTreeMap::new();
    for sample in profile.samples().filter(|sample| sample.values.iter().any(|value| *value != 0)) {
        let labels = sample
            .labels
            .iter()
            .map(|label| (profile.string(label.key), profile.label_text(label.value)));
        let stack: String = sample.stack.iter().map(|id| frames[id.index()].as_str()).collect();
        let key = format!("{stack}{:?}", labels.collect::<BTreeMap<_, _>>());
        let sum = sums.entry(key).or_insert_with(|| vec![0; sample.values.len()]);
        sum.iter_mut().zip(sample.values).for_each(|(sum, value)| *sum += value);
    }
    sums
}

/// Checks that the two merges hold the same samples, and returns ours and then Go's.
#[track_caller]
fn assert_same_merge(desk: &Desk, ours: &str, theirs: &str) -> [Profile; 2] {
    desk.output(&format!("merge {ours} -o ours"));
    let theirs = pprof(desk, &format!("-proto {theirs}"));
    assert!(theirs.status.success(), "{}", String::from_utf8_lossy(&theirs.stderr));
    let merges = [desk.read("ours"), theirs.stdout].map(|file| Profile::decode(&file).unwrap());
    assert!(samples(&merges[0]) == samples(&merges[1]), "merge {ours}");
    merges
}

/// Self and total for each function, if Go's pprof accepts the arguments.
fn their_top(desk: &Desk, arguments: &str) -> Option<BTreeMap<String, [i64; 2]>> {
    let output =
        pprof(desk, &format!("-top -nodefraction=0 -edgefraction=0 -nodecount=0 {arguments}"));
    let text = String::from_utf8(output.stdout).unwrap();
    let mut top = BTreeMap::<_, [i64; 2]>::new();
    for line in text.lines().skip_while(|line| !line.contains("flat%")).skip(1) {
        let words: Vec<_> = line.split_whitespace().collect();
        let name = words[5..].join(" ");
        let name = name.trim_end_matches(" (inline)").trim_end_matches(" (partial-inline)");
        let values =
            [words[0], words[3]].map(|value| value.trim_end_matches("ns").parse().unwrap());
        assert_eq!(top.insert(name.to_owned(), values), None, "{name}");
    }
    output.status.success().then_some(top)
}

fn our_top(desk: &Desk, arguments: &str) -> Option<BTreeMap<String, [i64; 2]>> {
    let ran = desk.run(&format!("report --json --children --full-names {arguments}"));
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).ok()?;
    let row = |row: &serde_json::Value| {
        (
            row["function"].as_str().unwrap().to_owned(),
            ["self", "total"].map(|key| row[key][0].as_i64().unwrap()),
        )
    };
    let mut top: BTreeMap<_, _> = report["rows"].as_array().unwrap().iter().map(row).collect();
    // `default.pgo` has a sample with an empty stack, which Go counts in its total but gives no row.
    top.remove("[no stack]");
    Some(top)
}

#[test]
#[ignore = "needs Go: run .ci/tools/cli"]
fn merges_agree() {
    let desk = Desk::new();
    for seed in 0..SEEDS {
        for (name, seed) in [("a", seed), ("b", seed + 700), ("c", seed + 1400)] {
            desk.write(name, random_profile(seed).encode_gzip());
        }
        let [ours, theirs] = assert_same_merge(&desk, "a b c a", "a b c a");
        assert_eq!(ours.header(), theirs.header(), "seed {seed}");
        assert_eq!(ours.samples().len(), theirs.samples().len(), "seed {seed}");
        assert_eq!(their_top(&desk, "ours"), our_top(&desk, "a b c a"), "seed {seed}");
    }
    desk.write("pgo", default_pgo());
    let [ours, theirs] = assert_same_merge(&desk, "pgo pgo", "pgo pgo");
    assert_eq!((ours.header(), ours.samples().len()), (theirs.header(), theirs.samples().len()));
}

/// Go prunes by the patterns in a file, and we by those or by our options.
fn assert_same_prune(desk: &Desk, mut profile: Profile, drop: &str, keep: &str) -> bool {
    desk.write("plain", profile.encode());
    (profile.header_mut().drop_frames, profile.header_mut().keep_frames) =
        (drop.into(), keep.into());
    desk.write("patterned", profile.encode());
    let [ours, _] = assert_same_merge(
        desk,
        &format!("plain --drop-frames={drop} --keep-frames={keep}"),
        "patterned",
    );
    assert!(
        our_top(desk, "patterned --sample-index 0") == their_top(desk, "-sample_index=0 patterned")
    );
    samples(&ours) != samples(&profile)
}

#[test]
#[ignore = "needs Go: run .ci/tools/cli"]
fn prunes_agree() {
    let desk = Desk::new();
    let patterns = [("f3", ""), ("f[0-5]", "f[24]"), ("f1|f7", ""), (".*", "f1.*"), ("f1.?", "f1")];
    let changed = (0..SEEDS).filter(|&seed| {
        let (drop, keep) = patterns[seed as usize % patterns.len()];
        assert_same_prune(&desk, random_profile(seed), drop, keep)
    });
    assert!(changed.count() as u64 > SEEDS / 2);
    // Go cuts a name at its first `(`, so these patterns match neither half of such a name.
    let pgo = Profile::decode(&default_pgo()).unwrap();
    assert!(assert_same_prune(
        &desk,
        pgo,
        r"runtime\.\w+|cmd/compile/internal/ssa\.\w+",
        r"runtime\.(main|gc\w+)"
    ));
}

#[test]
#[ignore = "needs Go: run .ci/tools/cli"]
fn sample_indices_and_tops_agree() {
    let desk = Desk::new();
    let selectors = ["", "0", "2", "3", "-1", "space", "inuse_space", "inuse_samples", "other"];
    let mut refused = 0;
    for seed in 0..SEEDS {
        desk.write("a", random_profile(seed).encode_gzip());
        for selector in selectors {
            let theirs = their_top(&desk, &format!("-sample_index={selector} a"));
            refused += u64::from(theirs.is_none());
            assert_eq!(
                our_top(&desk, &format!("--sample-index={selector} a")),
                theirs,
                "{seed} {selector}"
            );
        }
    }
    assert_eq!(refused, 3 * SEEDS);

    desk.write("pgo", default_pgo());
    let theirs = their_top(&desk, "-unit=ns pgo").unwrap();
    assert!(theirs.len() > 1000);
    assert!(our_top(&desk, "pgo").unwrap() == theirs);
}

#[test]
#[ignore = "needs Go: run .ci/tools/cli"]
fn filters_agree() {
    let desk = Desk::new();
    for seed in 0..SEEDS {
        desk.write("a", random_profile(seed).encode_gzip());
        let ours = our_top(&desk, "a --focus f[1-6] --ignore f9 --label thread=a");
        assert_eq!(
            ours,
            their_top(&desk, "-focus=f[1-6] -ignore=f9 -tagfocus=thread=a a"),
            "seed {seed}"
        );
    }
}

#[test]
#[ignore = "needs Go: run .ci/tools/cli"]
fn other_tools_files_read_alike() {
    let desk = crate::other_tools::desk_of_pprof_files();
    for inputs in ["large.heap small.heap", "nanos micros", "micros nanos", "counted nanos"] {
        desk.run(&format!("merge {inputs} -o ours"));
        let theirs = pprof(&desk, &format!("-proto {inputs}")).stdout;
        desk.write("theirs", &theirs);
        assert_eq!(desk.output("folded ours"), desk.output("folded theirs"), "{inputs}");
        let [ours, theirs] = [desk.read("ours"), theirs].map(|it| Profile::decode(&it).unwrap());
        assert_eq!((ours.total(0), ours.sample_types()), (theirs.total(0), theirs.sample_types()));
    }
    desk.write("saved", pprof(&desk, "-proto -diff_base nanos slower").stdout);
    let theirs = String::from_utf8(pprof(&desk, "-top saved").stdout).unwrap();
    assert!(theirs.contains("300ms 15.00%"), "{theirs}");
    assert!(desk.output("report saved").contains("300ms  15.0%"));
}
