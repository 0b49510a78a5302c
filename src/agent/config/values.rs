//! Reading values as people type them. An error says what is allowed.

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

pub(super) type Parsed<T> = Result<T, String>;

/// Takes off what surrounds a value in a file of settings: space, a line end, a byte order mark.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}')
}

/// Docker's `--env-file` passes on the quotes that a shell would remove.
pub(super) fn unquote(text: &str) -> &str {
    let inside =
        |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|t| !t.contains(quote));
    inside('"').or(inside('\'')).map_or(text, trim)
}

pub(super) fn boolean(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

/// `None` for the word that turns a setting off.
pub(super) fn or_none<T>(text: &str, parse: impl FnOnce(&str) -> Parsed<T>) -> Parsed<Option<T>> {
    if ["none", "off", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    parse(text).map(Some)
}

pub(super) fn number<T: FromStr + PartialOrd + Display>(
    text: &str,
    range: RangeInclusive<T>,
) -> Parsed<T> {
    let number = text.replace('_', "").parse().ok().filter(|number| range.contains(number));
    number
        .ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
}

/// A bare number is refused, since it could be seconds or milliseconds.
pub(super) fn duration(text: &str, range: RangeInclusive<Duration>) -> Parsed<Duration> {
    let duration = humantime::parse_duration(&text.to_ascii_lowercase()).ok();
    duration.filter(|duration| range.contains(duration)).ok_or_else(|| {
        let show = |end: &Duration| match end.as_secs() {
            seconds if seconds > 86_400 => format!("{}d", seconds / 86_400),
            _ => humantime::format_duration(*end).to_string(),
        };
        let (least, most) = (show(range.start()), show(range.end()));
        format!("expected a time with its unit, such as 30s or 5m, from {least} to {most}")
    })
}

/// `Mi` and `MiB` are powers of 1024, `M` and `MB` of 1000, as in Kubernetes.
pub(super) fn bytes<T: TryFrom<u64>>(text: &str, least_kib: u64) -> Parsed<T> {
    const MOST: f64 = (1_u64 << 40) as f64;
    let text = text.to_ascii_lowercase().replace('_', "");
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000_f64), |prefix| (prefix, 1024.0));
    let power = (0..).zip(["", "k", "m", "g", "t"]).find(|&(_, known)| known == prefix);
    (number.trim().parse::<f64>().ok().zip(power))
        .map(|(number, (power, _))| number * base.powi(power))
        .filter(|bytes| ((least_kib << 10) as f64..=MOST).contains(bytes))
        .and_then(|bytes| T::try_from(bytes as u64).ok())
        .ok_or_else(|| format!("expected a size such as 64MiB, from {least_kib}KiB to 1TiB"))
}

pub(super) fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("expected {}", names.join(" or "))
    })
}

/// The items between commas or line ends.
pub(super) fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(trim).filter(|item| !item.is_empty())
}

/// `name=value,name=value`. A colon does as well as `=`, as in an HTTP header.
pub(super) fn pairs(text: &str) -> Parsed<Vec<(&str, &str)>> {
    let pair = |item| {
        let (name, value) = str::split_once(item, ['=', ':'])?;
        Some((trim(name), unquote(trim(value))))
    };
    let pairs = list(text).map(pair).collect::<Option<_>>();
    pairs.ok_or_else(|| "expected name=value,name=value".into())
}

/// Text that can stand in a header, a label or a log.
pub(super) fn line(text: &str) -> Parsed<String> {
    if text.is_empty() || text.len() > 16 << 10 || text.contains(char::is_control) {
        return Err("expected one line of text, of 1 to 16384 bytes".into());
    }
    Ok(text.into())
}

/// Names are not looked up, which could block.
pub(super) fn socket_address(text: &str) -> Parsed<SocketAddr> {
    let text = text.to_ascii_lowercase();
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(&text);
    let on_loopback = port.parse().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    (on_loopback.ok().or(text.parse().ok())).ok_or_else(|| {
        "expected a port, an IP address with a port as in 0.0.0.0:6060, or none".into()
    })
}
