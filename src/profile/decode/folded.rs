//! Reading collapsed stacks: on each line, frames from the root joined by `;`, then a count.

use std::borrow::Cow;

use super::sections::MAX_TABLE_ENTRIES;
use crate::profile::{Builder, Error, ErrorKind, Profile, ValueType};

const MAX_STACK_FRAMES: usize = 1_000_000;

/// The bytes as text, unless they are binary. UTF-16 is what PowerShell's `>` writes.
pub fn as_text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = units.as_chunks().0.iter().copied().map(unit).collect();
        Some(String::from_utf16_lossy(&units).into())
    };
    match bytes {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes),
        _ if bytes.iter().take(4096).any(|&byte| byte < b'\t') => None,
        _ => Some(String::from_utf8_lossy(bytes)),
    }
}

pub fn parse(text: &str) -> Result<Profile, Error> {
    let text = text.trim_start_matches('\u{feff}');
    let mut builder = Builder::new([ValueType::new("samples", "count")]);
    let mut stack = Vec::new();
    let mut magnitude = 0_i64;
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    for (number, line) in (1..).zip(text.split(line_end).map(str::trim)) {
        if line.is_empty() || line == "#" || line.starts_with("# ") {
            continue;
        }
        let (frames, count) = line.rsplit_once(char::is_whitespace).unwrap_or(("", line));
        let count = parse_count(count).filter(|_| !frames.is_empty());
        let count = count.ok_or_else(|| bad_line(number, builder.profile()))?;
        magnitude = (magnitude.checked_add_unsigned(count.unsigned_abs()))
            .ok_or_else(|| Error::past_limit("in the sum of its counts", i64::MAX))?;
        stack.clear();
        for name in frames.rsplit(';').map(str::trim).filter(|name| !name.is_empty()) {
            if stack.len() == MAX_STACK_FRAMES {
                return Err(Error::past_limit("frames in one stack", MAX_STACK_FRAMES));
            }
            stack.push(builder.frame(name));
        }
        builder.sample(&stack, &[], &[count]);
        if builder.profile().locations().len() > MAX_TABLE_ENTRIES {
            return Err(Error::past_limit("functions", MAX_TABLE_ENTRIES));
        }
    }
    if builder.profile().samples().len() == 0 {
        return Err(Error::new(
            ErrorKind::Malformed,
            "the file has no stacks, only blank lines or comments",
        ));
    }
    Ok(builder.finish())
}

/// Some writers print every count as a float.
fn parse_count(text: &str) -> Option<i64> {
    let whole =
        text.split_once('.').filter(|(_, fraction)| matches!(*fraction, "0" | "00" | "000000"));
    whole.map_or(text, |(whole, _)| whole).parse().ok()
}

fn bad_line(number: u64, so_far: &Profile) -> Error {
    let what = match so_far.samples().len() {
        0 => "not a pprof profile or collapsed stacks",
        _ => "damaged collapsed stacks",
    };
    let message = format!("{what}: line {number} is not a stack followed by a whole number");
    Error::new(ErrorKind::Malformed, message)
}

#[cfg(test)]
mod tests {
    use crate::profile::Profile;
    use crate::profile::testing::stacks;

    #[test]
    fn reads_text_however_it_was_saved() {
        let utf16 = "\u{feff}a;<B as C>::d 3\r\na 1\r\n".encode_utf16().flat_map(u16::to_le_bytes);
        for file in [
            b"a;<B as C>::d 3\na 1\n".to_vec(),
            b"\xef\xbb\xbfa;<B as C>::d 3\r\n\r\na 1".to_vec(),
            b"# made by hand\n  a; <B as C>::d;\t2 \na 1.0\na;<B as C>::d   1\n".to_vec(),
            b"a;<B as C>::d 3\ra 1\r".to_vec(),
            utf16.collect(),
        ] {
            assert_eq!(stacks(&Profile::decode_any(&file).unwrap()), ["a 1", "a <B as C>::d 3"]);
        }
    }

    #[test]
    fn names_what_is_wrong() {
        for (file, cause) in [
            ("hello world", "not a pprof profile or collapsed stacks: line 1 "),
            ("12345\n", "not a pprof profile or collapsed stacks: line 1 "),
            ("a 1\n\na;b", "damaged collapsed stacks: line 3 "),
            ("a 1\nb 1.5", "damaged collapsed stacks: line 2 "),
            ("a 1\nb 1.000", "damaged collapsed stacks: line 2 "),
            (" \n\n", "the file has no stacks"),
            ("a 9223372036854775807\na 1", "too large: "),
        ] {
            let message = Profile::decode_any(file.as_bytes()).unwrap_err().to_string();
            assert!(message.starts_with(cause), "{file:?}: {message}");
        }
    }
}
