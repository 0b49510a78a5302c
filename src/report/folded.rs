//! Writing collapsed stacks, the input of inferno, speedscope and flamegraph.pl.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::Event;
use super::frames::{Dictionary, Frames, Names};

/// Writes one line for each distinct stack, in order: the functions from the root, joined by `;`,
/// then the value. In a name, `;` becomes `:` and a control character becomes U+FFFD.
pub fn write_folded(event: Event<'_>, mut out: impl Write) -> io::Result<()> {
    let mut dictionary = Dictionary::default();
    let frames = Frames::new(event.profile, Names::Full, &mut dictionary);
    let harmless = |character| match character {
        ';' => ':',
        _ if char::is_control(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    let texts: Vec<String> =
        dictionary.texts().map(|text| text.chars().map(harmless).collect()).collect();

    let mut stacks = BTreeMap::<Vec<&str>, i64>::new();
    for (sample, value) in event.samples() {
        let names = frames.names(sample.stack).rev().map(|name| texts[name.0 as usize].as_str());
        let sum = stacks.entry(names.collect()).or_default();
        *sum = sum.saturating_add(value);
    }
    for (functions, value) in stacks.into_iter().filter(|&(_, value)| value != 0) {
        writeln!(out, "{} {value}", functions.join(";"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile_of;

    #[test]
    fn equal_stacks_share_a_line_and_names_cannot_break_it() {
        let profile = profile_of(&["b+c t=x 1", "b c t=y 2", "a<[u8;4]> new\nline 4"]);
        let mut text = Vec::new();
        write_folded(Event::new(&profile, None).unwrap(), &mut text).unwrap();
        assert_eq!(String::from_utf8(text).unwrap(), "a<[u8:4]>;new\u{fffd}line 4\nb;c 3\n");
    }
}
