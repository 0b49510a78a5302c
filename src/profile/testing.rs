//! Small profiles from text, and text from profiles, for unit tests.

use std::collections::BTreeMap;

use super::{
    Builder, Error, Function, Line, LocationId, Mapping, Marker, Profile, Sample, ValueType,
};

/// A `samples/count` profile from lines such as `a b+c thread=x 3`: frames from the root, with `+`
/// before a function that was inlined, then any labels, then the value.
pub fn profile_of(samples: &[&str]) -> Profile {
    let mut builder = Builder::new([ValueType::new("samples", "count")]);
    for sample in samples {
        let mut words = sample.split(' ').rev();
        let value = words.next().unwrap().parse().unwrap();
        let (mut stack, mut labels) = (Vec::new(), Vec::new());
        for word in words {
            if let Some((key, value)) = word.split_once('=') {
                labels.push(match value.parse() {
                    Ok(number) => builder.id_label(key, number),
                    Err(_) => builder.text_label(key, value),
                });
                continue;
            }
            let line = |name| {
                let name = builder.string(name);
                Line::new(builder.function(Function { name, ..Function::default() }), 0)
            };
            let lines: Vec<_> = word.rsplit('+').map(line).collect();
            stack.push(builder.location(None, 0, &lines));
        }
        builder.sample(&stack, &labels, &[value]);
    }
    builder.finish()
}

fn describe(profile: &Profile, sample: Sample<'_>, frame: impl Fn(LocationId) -> String) -> String {
    let mut labels: Vec<_> = (sample.labels.iter())
        .map(|label| format!("{}={}", profile.string(label.key), profile.label_text(label.value)))
        .collect();
    labels.sort();
    sample.stack.iter().rev().map(|&id| frame(id)).chain(labels).collect::<Vec<_>>().join(" ")
}

/// The samples in the notation of [`profile_of`], with their last value, sorted.
pub fn stacks(profile: &Profile) -> Vec<String> {
    let frame = |id| {
        let lines = profile.location(id).lines.iter().rev();
        lines.map(|line| profile.function_name(line.function)).collect::<Vec<_>>().join("+")
    };
    let mut lines: Vec<_> = (profile.samples())
        .map(|each| format!("{} {}", describe(profile, each, frame), each.values.last().unwrap()))
        .collect();
    lines.sort();
    lines
}

/// The values by everything that identifies a sample, free of ids and load addresses.
pub fn contents(profile: &Profile) -> BTreeMap<String, Vec<i64>> {
    let frame = |id| {
        let location = profile.location(id);
        let mapping = location.mapping.map_or(Mapping::default(), |id| *profile.mapping(id));
        let image = [mapping.filename, mapping.build_id].map(|id| profile.string(id));
        let mut text =
            format!("{image:?}@{:x}", location.address.wrapping_sub(mapping.memory_start));
        for line in location.lines {
            let Function { name, system_name, filename, start_line } =
                *profile.function(line.function);
            let names = [name, system_name, filename].map(|id| profile.string(id));
            text += &format!("{names:?}{start_line}:{}:{}", line.line, line.column);
        }
        text
    };
    let entry = |sample| (describe(profile, sample, frame), sample.values.to_vec());
    profile.samples().map(entry).collect()
}

impl Profile {
    /// Panics or fails unless every id resolves.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        contents(self);
        Self::decode(&self.encode()).map(drop)
    }
}

/// A CPU profile of the functions `f0` to `f9` in two images at random addresses, with inlining,
/// recursion, unnamed locations, markers, labels and empty stacks.
pub fn random_profile(seed: u64) -> Profile {
    let mut random = fastrand::Rng::with_seed(seed);
    let cpu = ValueType::new("cpu", "nanoseconds");
    let mut builder = Builder::new([ValueType::new("samples", "count"), cpu.clone()]);
    let header = builder.header_mut();
    (header.time_nanos, header.duration_nanos) = (random.i64(1..), random.i64(0..1 << 40));
    (header.period_type, header.period) = (cpu, 10_000_000);
    header.comments = vec![format!("seed {seed}")];

    let mappings = ["/bin/app", "/lib/libc.so"].map(|path| {
        let memory_start = random.u64(1..1 << 20) << 12;
        let (filename, build_id) = (builder.string(path), builder.string(&path[5..]));
        let memory_limit = memory_start + 0x2000;
        let mapping =
            Mapping { memory_start, memory_limit, filename, build_id, ..Mapping::default() };
        (builder.mapping(mapping), memory_start)
    });
    // An address decides its lines, as in a real program, so that profiles share locations.
    let locations: Vec<_> = (0..24)
        .map(|offset| {
            let line = |depth| {
                let number = (offset * 7 + depth * 3) % 10;
                let function = numbered_function(&mut builder, number);
                Line { function, line: offset as i64, column: depth as i64 }
            };
            let lines: Vec<_> = (0..offset % 4).map(line).collect();
            let (mapping, start) = mappings[usize::from(offset % 3 == 0)];
            builder.location(Some(mapping), start + offset, &lines)
        })
        .collect();

    for _ in 0..random.usize(0..40) {
        let depth = random.usize(0..8);
        let mut stack: Vec<_> = (0..depth).map(|_| locations[random.usize(..24)]).collect();
        if random.u8(..8) == 0 {
            stack.push(builder.marker(*random.choice(Marker::ALL).unwrap()));
        }
        let labels = [
            builder.text_label("thread_name", random.choice(["main", "worker"]).unwrap()),
            builder.id_label("cpu", random.i64(0..2)),
        ];
        let count = random.i64(1..100);
        builder.sample(&stack, &labels[..random.usize(0..=2)], &[count, count * 10_000_000]);
    }
    builder.finish()
}

fn numbered_function(builder: &mut Builder, number: u64) -> super::FunctionId {
    let [name, system_name, filename] =
        [format!("f{number}"), format!("_Rf{number}"), format!("src/m{}.rs", number % 3)]
            .map(|text| builder.string(&text));
    builder.function(Function { name, system_name, filename, start_line: number as i64 })
}
