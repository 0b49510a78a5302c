//! Writing collapsed stacks, the input of inferno, speedscope and flamegraph.pl.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::Event;
use super::frames::{Dictionary, Frames, Names};
use crate::profile::exact_number;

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

    // Stacks hold the ranks of their names, which are a quarter the size of references to them.
    let mut sorted = Vec::from_iter(texts.iter().map(String::as_str));
    sorted.sort_unstable();
    let ranks = Vec::from_iter(
        texts.iter().map(|it| sorted.partition_point(|&other| other < it.as_str()) as u32),
    );

    let mut stacks = BTreeMap::<Box<[u32]>, i64>::new();
    for (sample, value) in event.samples() {
        let names = frames.names(sample.stack).rev().map(|name| ranks[name.0 as usize]);
        let sum = stacks.entry(names.collect()).or_default();
        *sum = sum.saturating_add(value);
    }
    for (functions, value) in stacks.into_iter().filter(|&(_, value)| value != 0) {
        for (position, &rank) in functions.iter().enumerate() {
            write!(out, "{}{}", if position == 0 { "" } else { ";" }, sorted[rank as usize])?;
        }
        writeln!(out, " {}", exact_number(value, &event.value_type().unit))?;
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
