//! `snapshots PROFILE COUNT FOLDER` writes what an agent would, if the program behind a real profile
//! kept one core busy: windows of 10 s at 99 Hz, drawn at random from that profile's samples.

use std::error::Error;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::{env, fs};

use pilotlight::profile::{
    Builder, Function, Kind, Line, LocationId, Mapping, Origin, Profile, StringId, ValueType,
};

const WINDOW_NANOS: i64 = 10_000_000_000;
const SAMPLES_IN_A_WINDOW: i64 = 990;
/// The service restarts every hour, and loads at other addresses.
const WINDOWS_IN_A_RUN: u32 = 360;
const FIRST_TIME_NANOS: i64 = 1_740_787_200_000_000_000;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, source, count, folder] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: snapshots PROFILE COUNT FOLDER".into());
    };
    let source = Profile::decode(&fs::read(source)?)?;
    // Each stack as often as it was sampled.
    let population: Vec<&[LocationId]> = (source.samples())
        .flat_map(|sample| std::iter::repeat_n(sample.stack, sample.values[0] as usize))
        .collect();
    let random = |seed| BuildHasherDefault::<DefaultHasher>::new().hash_one(seed) as usize;
    fs::create_dir_all(folder)?;
    for window in 0..count.parse()? {
        let stacks = (0..SAMPLES_IN_A_WINDOW)
            .map(|draw| population[random((window, draw)) % population.len()]);
        let name = format!("cpu-{window:06}-{}-{window}.pb.gz", pid(window));
        fs::write(Path::new(folder).join(name), snapshot(&source, stacks, window).encode_gzip())?;
    }
    Ok(())
}

fn pid(window: u32) -> u32 {
    100 + window / WINDOWS_IN_A_RUN
}

fn snapshot<'a>(
    source: &Profile,
    stacks: impl Iterator<Item = &'a [LocationId]>,
    window: u32,
) -> Profile {
    let cpu = ValueType::new("cpu", "nanoseconds");
    let period = WINDOW_NANOS / SAMPLES_IN_A_WINDOW;
    let mut builder = Builder::new([ValueType::new("samples", "count"), cpu.clone()]);
    let header = builder.header_mut();
    (header.period_type, header.period, header.duration_nanos) = (cpu, period, WINDOW_NANOS);
    header.time_nanos = FIRST_TIME_NANOS + i64::from(window) * WINDOW_NANOS;

    let thread = builder.text_label("thread_name", "worker");
    let mut copies = vec![None; source.locations().len()];
    for stack in stacks {
        let copy = |&id: &LocationId| {
            let load_bias = u64::from(pid(window)) << 32;
            *copies[id.index()].get_or_insert_with(|| location(source, id, load_bias, &mut builder))
        };
        let stack: Vec<_> = stack.iter().map(copy).collect();
        builder.sample(&stack, &[thread], &[1, period]);
    }
    let mut origin = Origin::default();
    (origin.service, origin.kind, origin.pid) =
        (Some("bench".into()), Some(Kind::Cpu), Some(pid(window)));
    let mut profile = builder.finish();
    profile.set_origin(&origin);
    profile
}

fn location(source: &Profile, id: LocationId, load_bias: u64, builder: &mut Builder) -> LocationId {
    let copy = |builder: &mut Builder, id: &mut StringId| *id = builder.string(source.string(*id));
    let location = source.location(id);
    let line = |line: &Line| {
        let mut function: Function = *source.function(line.function);
        for text in [&mut function.name, &mut function.system_name, &mut function.filename] {
            copy(builder, text);
        }
        Line::new(builder.function(function), line.line)
    };
    let lines: Vec<_> = location.lines.iter().map(line).collect();
    let Some(mapping) = location.mapping else {
        return builder.location(None, location.address, &lines);
    };
    let mut mapping: Mapping = *source.mapping(mapping);
    copy(builder, &mut mapping.filename);
    copy(builder, &mut mapping.build_id);
    mapping.memory_start += load_bias;
    mapping.memory_limit += load_bias;
    let mapping = builder.mapping(mapping);
    builder.location(Some(mapping), location.address + load_bias, &lines)
}
