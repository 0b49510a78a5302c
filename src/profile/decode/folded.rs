//! Reading collapsed stacks: on each line, frames from the root joined by `;`, then a count.

use super::sections::MAX_TABLE_ENTRIES;
use super::uncompress;
use crate::profile::{Builder, Error, ErrorKind, Profile, ValueType};

const MAX_STACK_FRAMES: usize = 1_000_000;

impl Profile {
    /// Like [`decode`](Self::decode), but also reads collapsed stacks, as the type `samples/count`.
    pub(crate) fn decode_any(file: &[u8]) -> Result<Self, Error> {
        let bytes = uncompress(file)?;
        // A byte order mark overrides UTF-8, as in what PowerShell's `>` writes.
        Self::decode_plain(&bytes)
            .or_else(|as_pprof| parse(&encoding_rs::UTF_8.decode(&bytes).0, &as_pprof))
    }
}

/// Until one stack has been read, the file may as well be a damaged pprof file.
fn parse(text: &str, as_pprof: &Error) -> Result<Profile, Error> {
    let mut builder = Builder::new([ValueType::new("samples", "count")]);
    let mut stack = Vec::new();
    let mut magnitude = 0_i64;
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim)) {
        if line.is_empty() || line == "#" || line.starts_with("# ") {
            continue;
        }
        let (frames, count) = line.rsplit_once(char::is_whitespace).unwrap_or(("", line));
        let Some(count) = parse_count(count).filter(|_| !frames.is_empty()) else {
            let fault = format!("line {number} is not a stack followed by a whole number");
            return Err(match builder.profile().samples().len() {
                0 => {
                    Error::new(as_pprof.kind(), format!("{as_pprof}; as collapsed stacks, {fault}"))
                }
                _ => Error::new(ErrorKind::Malformed, format!("damaged collapsed stacks: {fault}")),
            });
        };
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
        return Err(Error::new(ErrorKind::Malformed, "the file has only blank lines or comments"));
    }
    Ok(builder.finish())
}

/// Some writers print every count as a float.
fn parse_count(text: &str) -> Option<i64> {
    let whole =
        text.split_once('.').filter(|(_, fraction)| matches!(*fraction, "0" | "00" | "000000"));
    whole.map_or(text, |(whole, _)| whole).parse().ok()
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
            ("hello world", "; as collapsed stacks, line 1 "),
            ("12345\n", "; as collapsed stacks, line 1 "),
            ("a 1\n\na;b", "damaged collapsed stacks: line 3 "),
            ("a 1\nb 1.5", "damaged collapsed stacks: line 2 "),
            ("a 1\nb 1.000", "damaged collapsed stacks: line 2 "),
            (" \n\n", "the file has only blank lines"),
            ("a 9223372036854775807\na 1", "too large: "),
        ] {
            let message = Profile::decode_any(file.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(cause), "{file:?}: {message}");
        }
    }
}
