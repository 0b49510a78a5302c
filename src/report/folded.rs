//! Writing collapsed stacks, the input of inferno, speedscope and flamegraph.pl.

use std::io::{self, Write};

use super::Event;
use super::frames::{Dictionary, Frames, Names};
use crate::profile::tables::{Index, Slices};

/// Writes one line for each distinct stack, in order: the functions from the root, joined by `;`,
/// then the value. In a name, `;` becomes `:` and a control character becomes U+FFFD.
///
/// # Errors
///
/// Those of `out`.
pub fn write_folded(event: Event<'_>, names: Names, mut out: impl Write) -> io::Result<()> {
    let mut dictionary = Dictionary::default();
    let frames = Frames::new(event.profile, names, &mut dictionary);
    let harmless = |character| match character {
        ';' => ':',
        _ if char::is_control(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    let texts: Vec<String> =
        dictionary.texts().map(|text| text.chars().map(harmless).collect()).collect();

    let (mut stacks, mut index, mut values) = (Slices::default(), Index::default(), Vec::new());
    let mut stack = Vec::new();
    for (sample, value) in event.samples() {
        stack.clear();
        stack.extend(frames.names(sample.stack).rev());
        let row = index.intern_slice(&mut stacks, &stack) as usize;
        values.resize(stacks.len(), 0_i64);
        values[row] = values[row].saturating_add(value);
    }

    let functions = |row| stacks.get(row).iter().map(|name| texts[name.0 as usize].as_str());
    let mut rows: Vec<usize> = (0..stacks.len()).filter(|&row| values[row] != 0).collect();
    rows.sort_unstable_by(|&left, &right| functions(left).cmp(functions(right)));
    for row in rows {
        writeln!(out, "{} {}", functions(row).collect::<Vec<_>>().join(";"), values[row])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Profile;
    use crate::profile::testing::{profile_of, random_profile};

    fn folded(profile: &Profile) -> String {
        let mut text = Vec::new();
        write_folded(Event::new(profile, None).unwrap(), Names::Full, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn equal_stacks_share_a_line_and_names_cannot_break_it() {
        let profile = profile_of(&["b+c t=x 1", "b c t=y 2", "a<[u8;4]> new\nline 4"]);
        assert_eq!(folded(&profile), "a<[u8:4]>;new\u{fffd}line 4\nb;c 3\n");
    }

    #[test]
    fn reads_back_the_same() {
        for profile in (0..50).map(random_profile).filter(|profile| profile.total(1) > 0) {
            let back = Profile::decode_any(folded(&profile).as_bytes()).unwrap();
            assert_eq!(back.total(0), profile.total(1));
            assert_eq!(folded(&back), folded(&profile));
        }
    }
}
