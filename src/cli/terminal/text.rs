//! Making text harmless, and making it fit.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Whether it would steer a terminal or reorder a line.
fn is_harmful(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out the harmful characters.
pub fn escape(text: &str) -> String {
    replace(text, |character| is_harmful(character).then(|| character.escape_default().to_string()))
}

/// Likewise for those that JSON allows in a string. The value stays the same.
pub fn escape_json(json: &str) -> String {
    let is_left = |character| character > '~' && is_harmful(character);
    replace(json, |character| {
        is_left(character).then(|| format!("\\u{:04x}", u32::from(character)))
    })
}

fn replace(text: &str, spelling: impl Fn(char) -> Option<String>) -> String {
    let mut replaced = String::with_capacity(text.len());
    for character in text.chars() {
        match spelling(character) {
            Some(spelling) => replaced.push_str(&spelling),
            None => replaced.push(character),
        }
    }
    replaced
}

/// Cuts from the middle, nearer the start: a name's crate and its function say the most.
pub fn fit(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.to_owned();
    }
    let Some(room) = room.checked_sub(1) else { return String::new() };
    let head = &text[..bytes_within(text.chars(), room / 3)];
    let tail =
        &text[text.len() - bytes_within(text.chars().rev(), room.saturating_sub(head.width()))..];
    format!("{head}…{tail}")
}

/// The length of as many of the characters as fit.
fn bytes_within(characters: impl Iterator<Item = char>, mut room: usize) -> usize {
    let fits = |character: &char| {
        room.checked_sub(character.width().unwrap_or(0)).map(|left| room = left).is_some()
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

/// Breaks at spaces into lines that fit.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.width() + 1 + word.width() <= room) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(fit(word, room)),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelled_out() {
        assert_eq!(escape_json("[\n\"é\u{9b}\u{202e}\"]"), "[\n\"é\\u009b\\u202e\"]");
        assert_eq!(escape("é\x1b[2J\n\u{9b}\u{202e}"), r"é\u{1b}[2J\n\u{9b}\u{202e}");
    }

    #[test]
    fn a_cut_keeps_both_ends_and_never_overflows() {
        assert_eq!(fit("shop::orders::checkout", 13), "shop…checkout");
        for room in 0..20 {
            assert!(fit("日本語::関数の名前::é", room).width() <= room);
        }
    }
}
