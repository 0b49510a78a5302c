//! The hosts that `NO_PROXY` exempts from a proxy, by the rules that Go and curl share.

use std::net::IpAddr;

/// `list` has names, which cover their subdomains, addresses and ranges, or `*`. A name or an address
/// may have a port.
pub(crate) fn is_exempt(url: &reqwest::Url, list: &str) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    let mut entries = list.split(|c: char| c == ',' || c.is_whitespace());
    entries.any(|entry| {
        let (pattern, port) = match entry.rsplit_once(':') {
            Some((before, port)) if before.ends_with(']') || !before.contains(':') => {
                (before, Some(port))
            }
            _ => (entry, None),
        };
        port.is_none_or(|port| port.parse().ok() == url.port_or_known_default())
            && covers(&pattern.trim_matches(['[', ']']).to_ascii_lowercase(), host)
    })
}

fn covers(pattern: &str, host: &str) -> bool {
    if pattern == "*" {
        return true;
    }
    if let Ok(address) = host.parse() {
        return is_in_range(address, pattern).unwrap_or(false);
    }
    let domain = pattern.trim_start_matches('*').trim_matches('.');
    !domain.is_empty()
        && host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

fn is_in_range(address: IpAddr, range: &str) -> Option<bool> {
    let (first, prefix) = range.split_once('/').map_or((range, None), |(a, b)| (a, Some(b)));
    let (equal_bits, bits) = match (address, first.parse().ok()?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(a), IpAddr::V6(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 128),
        _ => return None,
    };
    Some(equal_bits >= prefix.map_or(Ok(bits), str::parse).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_addresses_ranges_and_ports_match() {
        for (url, exempting, others) in [
            (
                "http://192.0.2.7:4040",
                "* *:4040 192.0.2.7 192.0.2.7:4040 192.0.0.0/16 0.0.0.0/0",
                "2.7 192.0.2.70 192.0.2.7:80 192.0.3.0/24 192.0.2.7/33 ::/0 192.0.2.7:x",
            ),
            (
                "https://[2001:db8::1]",
                "* 2001:DB8::1 [2001:db8:0::1] [2001:db8::1]:443 2001:db8::/32",
                "[2001:db8::1]:80 2001:db8::2 2001:db9::/32",
            ),
            (
                "http://a.shop.invalid",
                "* A.Shop.invalid shop.invalid .invalid *.shop.invalid shop.invalid.:80",
                "hop.invalid shop b.a.shop.invalid shop.invalid:443 . :80",
            ),
        ] {
            let url = reqwest::Url::parse(url).unwrap();
            for entry in exempting.split(' ') {
                assert!(is_exempt(&url, &format!("other, {entry} ,")), "{entry}");
            }
            assert!(!is_exempt(&url, &others.replace(' ', ",")) && !is_exempt(&url, ""), "{url}");
        }
    }
}
