//! Reading collapsed stacks: on each line, frames from the root joined by `;`, then a count.
//!
//! Counts may have fractions, and difference tools write two on every line. Both change what the
//! profile measures, so a first pass surveys the lines and a second builds it.

use super::limits::{MAX_TABLE_ENTRIES, check_memory};
use super::uncompress;
use crate::profile::units::COUNT_UNITS;
use crate::profile::{Builder, Error, ErrorKind, Profile, ValueType};

const MAX_STACK_FRAMES: usize = 1_000_000;
/// Counts are read in billionths.
const ONE: i128 = 1_000_000_000;
const MOST_LINES_NAMED: usize = 3;
const MOST_CHARACTERS_QUOTED: usize = 60;

impl Profile {
    /// Like [`decode`](Self::decode), but also reads collapsed stacks. Returns too what a reader
    /// should be warned of.
    pub(crate) fn decode_any(file: &[u8]) -> Result<(Self, Vec<String>), Error> {
        let bytes = uncompress(file)?;
        match Self::decode_plain(&bytes) {
            Ok(profile) => Ok((profile, Vec::new())),
            // A byte order mark overrides UTF-8, as in what PowerShell's `>` writes.
            Err(as_pprof) if as_pprof.kind() == ErrorKind::Malformed || is_text(&bytes) => {
                parse(&encoding_rs::UTF_8.decode(&bytes).0, &as_pprof)
            }
            Err(error) => Err(error),
        }
    }
}

fn is_text(bytes: &[u8]) -> bool {
    !bytes.iter().take(4096).any(|&byte| is_binary(byte.into()))
}

/// A tool's messages may be coloured, but have no other control characters.
fn is_binary(character: char) -> bool {
    character < ' ' && !character.is_whitespace() && character != '\x1b'
}

/// The lines that are neither blank nor comments, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // Files that were joined with `cat` have a byte order mark in the middle.
    let is_padding = |character: char| character.is_whitespace() || character == '\u{feff}';
    let lines = text.lines().flat_map(|line| line.split('\r'));
    (1..)
        .zip(lines.map(move |line| line.trim_matches(is_padding)))
        .filter(|(_, line)| !(line.is_empty() || *line == "#" || line.starts_with("# ")))
}

/// What comes before the last word, and that word.
fn split_word(line: &str) -> Option<(&str, &str)> {
    line.rsplit_once(char::is_whitespace).map(|(rest, word)| (rest.trim_end(), word))
}

fn split_count(line: &str) -> Option<(&str, i128)> {
    split_word(line).and_then(|(rest, word)| Some((rest, parse_count(word)?)))
}

/// In billionths.
fn parse_count(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if let (Ok(whole), "") = (whole.parse::<i64>(), fraction.trim_end_matches('0')) {
        return Some(i128::from(whole) * ONE);
    }
    let is_number = text.bytes().all(|it| it.is_ascii_digit() || b"+-.eE".contains(&it));
    let number = text.parse::<f64>().ok().filter(|_| is_number)?;
    Some((number * ONE as f64).round() as i128)
}

/// What the lines of a file have in common.
#[derive(Default)]
struct Survey {
    stacks: usize,
    /// The stacks with a second count before the last.
    pairs: usize,
    /// For the last counts, and for those before them.
    columns: [Column; 2],
    strays: usize,
    first_strays: Vec<(usize, String)>,
    /// A count such as `1.234`, unless some other fraction shows that the dot is a decimal point.
    dotted: Option<(usize, String)>,
    has_plain_fraction: bool,
    has_undotted: bool,
}

#[derive(Clone, Copy, Default)]
struct Column {
    magnitude: u128,
    /// The position in [`COUNT_UNITS`] of the coarsest unit in which every count is whole.
    unit: usize,
}

fn billionths(unit: usize) -> i128 {
    ONE / 10_i128.pow(COUNT_UNITS[unit].1)
}

impl Column {
    fn add(&mut self, count: i128) {
        self.magnitude = self.magnitude.saturating_add(count.unsigned_abs());
        while count % billionths(self.unit) != 0 {
            self.unit += 1;
        }
    }
}

impl Survey {
    fn add(&mut self, number: usize, line: &str) -> Result<(), String> {
        let (rest, word) = split_word(line).unwrap_or_default();
        let Some(count) = parse_count(word) else {
            let is_numeral = |it: char| it.is_ascii_digit() || ",.'’_".contains(it);
            if word.starts_with(|it: char| it.is_ascii_digit())
                && word.ends_with(|it: char| it.is_ascii_digit())
                && word.chars().all(is_numeral)
                && (rest.contains(';') || !rest.contains(' '))
            {
                let word = quote(word);
                return Err(format!("line {number} has the count {word}; write 1234 or 1234.5"));
            }
            self.strays += 1;
            let is_named = self.strays <= MOST_LINES_NAMED;
            self.first_strays.extend(is_named.then(|| (number, quote(line))));
            return if line.contains(is_binary) { Err(not_a_stack(number)) } else { Ok(()) };
        };
        self.stacks += 1;
        self.columns[0].add(count);
        if let Some((_, base)) = split_count(rest) {
            self.pairs += 1;
            self.columns[1].add(base);
        }
        match word.split_once('.') {
            None => self.has_undotted = true,
            Some((whole, fraction)) if fraction.len() == 3 && whole.len() <= 3 && whole != "0" => {
                self.dotted.get_or_insert_with(|| (number, quote(word)));
            }
            Some(_) => self.has_plain_fraction = true,
        }
        Ok(())
    }

    /// Until one stack has been read, the file may as well be a damaged pprof file.
    fn of(text: &str, as_pprof: &Error) -> Result<Self, Error> {
        let mut survey = Self::default();
        let fault = lines(text).find_map(|(number, line)| survey.add(number, line).err());
        let is_prose = survey.strays > survey.stacks;
        let fault = fault.or_else(|| is_prose.then(|| not_a_stack(survey.first_strays[0].0)));
        let dotted = survey.dotted.as_ref().filter(|_| survey.has_undotted);
        let fault = fault.or_else(|| {
            let (number, count) = dotted.filter(|_| !survey.has_plain_fraction)?;
            Some(format!(
                "line {number} has the count {count} among whole numbers, which may be a fraction \
                 or thousands; add a 0 to a fraction, or remove the dot"
            ))
        });
        let message = match (fault, survey.stacks) {
            (None, 1..) => return Ok(survey),
            (None, 0) => "the file has only blank lines or comments".to_owned(),
            (Some(fault), 1..) => format!("damaged collapsed stacks: {fault}"),
            (Some(fault), 0) => format!("{as_pprof}; as collapsed stacks, {fault}"),
        };
        Err(Error::new(ErrorKind::Malformed, message))
    }

    fn has_pairs(&self) -> bool {
        self.pairs == self.stacks
    }

    /// The unit in which the counts are exact, or else the finest in which their sum fits.
    fn unit(&self) -> Result<usize, Error> {
        let columns = &self.columns[..1 + usize::from(self.has_pairs())];
        let exact = columns.iter().map(|column| column.unit).max().unwrap_or(0);
        let fits = |unit: &usize| {
            let most = i64::MAX as u128 * billionths(*unit) as u128;
            columns.iter().all(|column| column.magnitude <= most)
        };
        let too_large = || Error::past_limit("in the sum of its counts", i64::MAX);
        (0..=exact).rev().find(fits).ok_or_else(too_large)
    }

    fn warnings(&self) -> Vec<String> {
        let skipped = |(number, line): &(_, _)| format!("skipped {}: {line}", not_a_stack(*number));
        let mut warnings = Vec::from_iter(self.first_strays.iter().map(skipped));
        warnings.iter_mut().for_each(|it| *it = it.replacen(" is not", ", which is not", 1));
        let more = self.strays - self.first_strays.len();
        warnings.extend((more > 0).then(|| format!("skipped {more} more such lines")));
        warnings.extend(self.has_pairs().then(|| {
            "every line has two counts, read as the sample types `base` and `new`; --split event \
             shows both"
                .to_owned()
        }));
        warnings
    }
}

fn not_a_stack(number: usize) -> String {
    format!("line {number} is not a stack followed by a count")
}

fn quote(text: &str) -> String {
    match text.char_indices().nth(MOST_CHARACTERS_QUOTED) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

fn parse(text: &str, as_pprof: &Error) -> Result<(Profile, Vec<String>), Error> {
    let survey = Survey::of(text, as_pprof)?;
    let unit = survey.unit()?;
    let size = billionths(unit);
    let value = |count: i128| ((count + count.signum() * (size / 2)) / size) as i64;
    let names: &[&str] = if survey.has_pairs() { &["base", "new"] } else { &["samples"] };
    let mut builder = Builder::new(names.iter().map(|it| ValueType::new(*it, COUNT_UNITS[unit].0)));
    let mut stack = Vec::new();
    for (frames, count) in lines(text).filter_map(|(_, line)| split_count(line)) {
        let (frames, values) = match split_count(frames).filter(|_| survey.has_pairs()) {
            Some((frames, base)) => (frames, [value(base), value(count)]),
            None => (frames, [value(count), 0]),
        };
        stack.clear();
        for name in frames.rsplit(';').map(str::trim).filter(|name| !name.is_empty()) {
            if stack.len() == MAX_STACK_FRAMES {
                return Err(Error::past_limit("frames in one stack", MAX_STACK_FRAMES));
            }
            stack.push(builder.frame(name));
        }
        builder.sample(&stack, &[], &values);
        if builder.profile().locations().len() > MAX_TABLE_ENTRIES {
            return Err(Error::past_limit("functions", MAX_TABLE_ENTRIES));
        }
        check_memory(builder.profile())?;
    }
    Ok((builder.finish(), survey.warnings()))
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
            b"\xef\xbb\xbfa;<B as C>::d 3\r\n\r\n\xef\xbb\xbfa 1".to_vec(),
            b"# made by hand\n  a; <B as C>::d;\t2 \na 1.0\na;<B as C>::d   1\n".to_vec(),
            b"a;<B as C>::d 3\ra 1\r".to_vec(),
            b"a;<B as C>::d 3.000\na 1.000".to_vec(),
            b"a;<B as C>::d 0.3E+01\na +1".to_vec(),
            utf16.collect(),
        ] {
            let (profile, warnings) = Profile::decode_any(&file).unwrap();
            assert_eq!(stacks(&profile), ["a 1", "a <B as C>::d 3"]);
            assert_eq!((profile.sample_types()[0].unit.as_str(), warnings.len()), ("count", 0));
        }
    }

    #[test]
    fn fractions_get_the_coarsest_unit_that_holds_them() {
        for (file, unit, total) in [
            ("a 2.5\nb 7", "thousandths", 9500),
            ("a 1.234\nb 0.5\nc 1", "thousandths", 2734),
            ("a 0.30000000000000004\nb 1e-6", "millionths", 300_001),
            ("a 0.123456789\nb 90000000000", "millionths", 90_000_000_000_123_457),
        ] {
            let (profile, _) = Profile::decode_any(file.as_bytes()).unwrap();
            assert_eq!((profile.sample_types()[0].unit.as_str(), profile.total(0)), (unit, total));
        }
    }

    #[test]
    fn names_what_is_wrong() {
        for (file, cause) in [
            ("hello world", "; as collapsed stacks, line 1 "),
            ("12345\n", "; as collapsed stacks, line 1 "),
            ("Chapter 1\n\nIt was dark\nand stormy", "damaged collapsed stacks: line 3 "),
            ("a 1\nb 2\n\0\0\0", "damaged collapsed stacks: line 3 "),
            ("a 1\nb 1,5", "damaged collapsed stacks: line 2 has the count `1,5`"),
            ("a 1\nb 1.000", "damaged collapsed stacks: line 2 has the count `1.000`"),
            (" \n\n", "the file has only blank lines"),
            ("a 9223372036854775807\na 1", "too large: "),
            ("a 1e999", "too large: "),
        ] {
            let message = Profile::decode_any(file.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(cause), "{file:?}: {message}");
        }
    }
}
