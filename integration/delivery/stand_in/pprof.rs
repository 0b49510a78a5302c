//! Reading a pprof file by the rules of its strictest reader.

use std::io::Read;

use prost::Message;
use pyroscope::encode::r#gen::google::{Profile, ValueType};

use super::{Sample, Window, require};

pub fn gunzip(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut plain).map_err(|e| e.to_string())?;
    Ok(plain)
}

pub fn plain(file: &[u8]) -> Result<Vec<u8>, String> {
    if file.starts_with(&[0x1f, 0x8b]) { gunzip(file) } else { Ok(file.into()) }
}

fn entry<T>(table: &[T], index: i64) -> Result<&T, String> {
    table.get(index as usize).ok_or_else(|| format!("dangling reference {index}"))
}

/// Keeps the values of the last sample type. Numeric labels are dropped, as collectors do.
pub fn read(file: &[u8]) -> Result<Window, String> {
    require(!file.is_empty(), "empty profile")?;
    let profile = Profile::decode(&*plain(file)?).map_err(|error| error.to_string())?;
    let string = |index| entry(&profile.string_table, index).cloned();
    require(string(0)?.is_empty(), "the first string is not empty")?;
    let is_numbered = |ids: Vec<u64>| ids.iter().zip(1..).all(|(&id, position)| id == position);
    require(
        is_numbered(profile.mapping.iter().map(|mapping| mapping.id).collect())
            && is_numbered(profile.location.iter().map(|location| location.id).collect())
            && is_numbered(profile.function.iter().map(|function| function.id).collect()),
        "ids are not 1..n in table order",
    )?;

    let mut samples = Vec::new();
    for sample in &profile.sample {
        require(sample.value.len() == profile.sample_type.len(), "one value for each type")?;
        require(sample.value.iter().all(|&value| value >= 0), "a negative value")?;
        let mut functions = Vec::new();
        for &id in &sample.location_id {
            let location = entry(&profile.location, id as i64 - 1)?;
            require(location.address != 0 || !location.line.is_empty(), "an empty location")?;
            for line in &location.line {
                functions
                    .push(string(entry(&profile.function, line.function_id as i64 - 1)?.name)?);
            }
        }
        let labels = (sample.label.iter().filter(|label| label.str != 0))
            .map(|label| Ok((string(label.key)?, string(label.str)?)))
            .collect::<Result<_, String>>()?;
        samples.push(Sample {
            functions,
            labels,
            link: None,
            cpu_nanos: *sample.value.last().unwrap(),
        });
    }
    let name = |of: Option<&ValueType>| {
        let of = of.ok_or("a type is missing")?;
        Ok::<_, String>(format!("{}:{}", string(of.r#type)?, string(of.unit)?))
    };
    let types = [name(profile.sample_type.last())?, name(profile.period_type.as_ref())?];
    let (profile_type, start_nanos) = (types.join(":"), profile.time_nanos);
    Ok(Window {
        profile_type,
        start_nanos,
        duration_nanos: profile.duration_nanos,
        samples,
        ..Window::default()
    })
}
