//! The size at which Pyroscope charges an OTLP profile: that of the pprof profile which it makes of it.

use std::collections::{BTreeSet, HashMap};

use opentelemetry_proto::tonic::profiles::v1development::{self as otlp, ProfilesDictionary};
use prost::Message;
use pyroscope::encode::r#gen::google as pprof;

use super::Sample;

/// `samples` are those of `profile`, which has been found valid.
pub fn bytes(profile: &otlp::Profile, samples: &[Sample], tables: &ProfilesDictionary) -> usize {
    let mut out = pprof::Profile::default();
    let mut strings = HashMap::from([(String::new(), 0)]);
    let mut string = |text: &str| {
        let next = strings.len() as i64;
        *strings.entry(text.into()).or_insert(next)
    };
    let text = |index: i32| &tables.string_table[index as usize];
    let (mut locations, mut functions) = (HashMap::new(), HashMap::new());
    for (given, read) in profile.samples.iter().zip(samples) {
        let stack = &tables.stack_table[given.stack_index as usize].location_indices;
        let location = |index: i32| &tables.location_table[index as usize];
        // It copies each mapping again for every sample that runs through it.
        for index in BTreeSet::from_iter(stack.iter().map(|&it| location(it).mapping_index)) {
            let mapping = &tables.mapping_table[index as usize];
            out.mapping.push(pprof::Mapping {
                id: out.mapping.len() as u64 + 1,
                memory_start: mapping.memory_start,
                memory_limit: mapping.memory_limit,
                file_offset: mapping.file_offset,
                filename: string(text(mapping.filename_strindex)),
                build_id: string(&format!("{index:040}")),
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: false,
            });
        }
        let mut sample = pprof::Sample { value: vec![read.cpu_nanos], ..Default::default() };
        for &index in stack {
            sample.location_id.push(*locations.entry(index).or_insert_with(|| {
                let line = |line: &otlp::Line| {
                    let function_id = *functions.entry(line.function_index).or_insert_with(|| {
                        let function = &tables.function_table[line.function_index as usize];
                        out.function.push(pprof::Function {
                            id: out.function.len() as u64 + 1,
                            name: string(text(function.name_strindex)),
                            system_name: string(text(function.system_name_strindex)),
                            filename: string(text(function.filename_strindex)),
                            start_line: function.start_line,
                        });
                        out.function.len() as u64
                    });
                    pprof::Line { function_id, line: line.line }
                };
                out.location.push(pprof::Location {
                    id: out.location.len() as u64 + 1,
                    mapping_id: out.mapping.len() as u64,
                    address: location(index).address,
                    line: location(index).lines.iter().map(line).collect(),
                    is_folded: false,
                });
                out.location.len() as u64
            }));
        }
        let link = read.link.iter().flat_map(|(trace, span)| [("trace", trace), ("span", span)]);
        for (key, value) in read.labels.iter().map(|(key, value)| (&**key, value)).chain(link) {
            let (key, str) = (string(key), string(value));
            sample.label.push(pprof::Label { key, str, ..Default::default() });
        }
        out.sample.push(sample);
    }
    out.string_table = strings.into_keys().collect();
    out.encoded_len()
}
