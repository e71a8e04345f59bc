//! The host of an ACL: `*`, an IP address, or a range in CIDR notation.

use std::net::IpAddr;

use spliceway_replication::WILDCARD;

/// Addresses are compared as numbers, so every spelling of an IPv6 address matches. A name matches
/// nothing, as in Kafka.
pub(super) fn matches(host: &str, address: IpAddr) -> bool {
    let covers = |(network, length): (IpAddr, u32)| {
        let shared = match (network, address) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        shared >= length
    };
    host == WILDCARD || host.parse() == Ok(address) || range(host).is_some_and(covers)
}

pub fn is_valid(host: &str) -> bool {
    if host.contains('/') { range(host).is_some() } else { !host.is_empty() }
}

fn range(host: &str) -> Option<(IpAddr, u32)> {
    let (network, length) = host.split_once('/')?;
    let (network, length): (IpAddr, _) = (network.parse().ok()?, length.parse().ok()?);
    (length <= if network.is_ipv4() { 32 } else { 128 }).then_some((network, length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_covers_its_address_or_range() {
        let cases = [
            ("*", "10.0.0.1", true),
            ("10.0.0.1", "10.0.0.1", true),
            ("10.0.0.1", "10.0.0.10", false),
            ("localhost", "127.0.0.1", false),
            ("0:0:0:0:0:0:0:1", "::1", true),
            ("10.0.0.0/23", "10.0.1.255", true),
            ("10.0.0.0/23", "10.0.2.0", false),
            ("10.0.0.1/32", "10.0.0.1", true),
            ("0.0.0.0/0", "200.1.1.1", true),
            ("0.0.0.0/0", "::1", false),
            ("2001:db8::/32", "2001:db8:1::5", true),
            ("2001:db8::/32", "2001:db9::", false),
        ];
        for (host, address, expected) in cases {
            assert_eq!(matches(host, address.parse().unwrap()), expected, "{host} {address}");
        }
        assert!(!["", "10.0.0.0/33", "10.0.0.0/", "a/8", "::/129"].into_iter().any(is_valid));
    }
}
