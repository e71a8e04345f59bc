//! The subject of a certificate, written as Java writes it, since Kafka's ACLs name callers so.
//!
//! That is RFC 2253: the last part first, and whatever has no keyword there as `OID=#HEX`.

use std::fmt::Write;

const OID_TAG: u8 = 6;
const VERSION_TAG: u8 = 0xa0;

/// The serial number, the signature's algorithm, the issuer and the validity.
const FIELDS_BEFORE_SUBJECT: usize = 4;

const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

/// One value of DER.
#[derive(Clone, Copy)]
struct Element<'a> {
    tag: u8,
    content: &'a [u8],
    /// With its tag and length.
    whole: &'a [u8],
}

/// The elements that `der` consists of.
fn elements(mut der: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut found = Vec::new();
    while !der.is_empty() {
        let (length, rest) = match *der {
            [_, length @ ..=0x7f, ref rest @ ..] => (length.into(), rest),
            [_, 0x81, length, ref rest @ ..] => (length.into(), rest),
            [_, 0x82, high, low, ref rest @ ..] => (u16::from_be_bytes([high, low]).into(), rest),
            _ => return None,
        };
        let (content, after) = rest.split_at_checked(length)?;
        found.push(Element { tag: der[0], content, whole: &der[..der.len() - after.len()] });
        der = after;
    }
    Some(found)
}

/// `None` if the certificate is malformed.
pub(super) fn subject(certificate: &[u8]) -> Option<String> {
    let signed = elements(elements(certificate)?.first()?.content)?.first()?.content;
    let mut fields = elements(signed)?.into_iter().skip_while(|field| field.tag == VERSION_TAG);
    let parts = elements(fields.nth(FIELDS_BEFORE_SUBJECT)?.content)?;
    let part = |part: Element| {
        let attributes = elements(part.content)?.into_iter().map(attribute);
        Some(attributes.collect::<Option<Vec<_>>>()?.join("+"))
    };
    Some(parts.into_iter().rev().map(part).collect::<Option<Vec<_>>>()?.join(","))
}

fn attribute(pair: Element) -> Option<String> {
    let [oid @ Element { tag: OID_TAG, .. }, value] = elements(pair.content)?[..] else {
        return None;
    };
    let oid = dotted(oid.content)?;
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == oid).map(|(_, keyword)| *keyword);
    Some(match keyword.zip(text(value)) {
        Some((keyword, text)) => format!("{keyword}={}", escape(&text)),
        None => {
            let mut attribute = format!("{}=#", keyword.unwrap_or(&oid));
            value.whole.iter().try_for_each(|byte| write!(attribute, "{byte:02x}")).ok()?;
            attribute
        }
    })
}

fn dotted(oid: &[u8]) -> Option<String> {
    let mut arcs = oid.split_inclusive(|byte| byte & 0x80 == 0).map(|digits| {
        digits
            .iter()
            .try_fold(0_u128, |arc, digit| Some(arc.checked_mul(128)? | (digit & 127) as u128))
    });
    // The first number holds two arcs.
    let first = arcs.next()??;
    let root = (first / 40).min(2);
    let start = format!("{root}.{}", first - 40 * root);
    arcs.try_fold(start, |dotted, arc| Some(format!("{dotted}.{}", arc?)))
}

/// `None` for bytes that are no text, so that two subjects never share a name.
fn text(Element { tag, content, .. }: Element) -> Option<String> {
    match tag {
        // UTF8String, PrintableString, IA5String and GeneralString.
        0x0c | 0x13 | 0x16 | 0x1b => String::from_utf8(content.into()).ok(),
        // TeletexString, which in practice is Latin-1.
        0x14 => Some(content.iter().copied().map(char::from).collect()),
        // BMPString.
        0x1e => {
            let (units, []) = content.as_chunks() else { return None };
            char::decode_utf16(units.iter().copied().map(u16::from_be_bytes))
                .collect::<Result<_, _>>()
                .ok()
        }
        _ => None,
    }
}

fn escape(value: &str) -> String {
    let blank = [' ', '\r'];
    let inner =
        value.len() - value.trim_start_matches(blank).len()..value.trim_end_matches(blank).len();
    let mut escaped = String::new();
    for (at, c) in value.char_indices() {
        match c {
            '\0' => escaped.push_str("\\00"),
            _ if ",=+<>#;\"\\".contains(c) || !inner.contains(&at) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
        let content = parts.concat();
        [&[tag, content.len() as u8], &content[..]].concat()
    }

    /// Just enough of a certificate, with one common name.
    fn certificate(tag: u8, name: &[u8]) -> Vec<u8> {
        let attribute = der(0x30, &[&der(6, &[&[0x55, 4, 3]]), &der(tag, &[name])]);
        let (subject, other) = (der(0x30, &[&der(0x31, &[&attribute])]), der(0x30, &[]));
        let version = der(VERSION_TAG, &[]);
        der(0x30, &[&der(0x30, &[&version, &other, &other, &other, &other, &subject])])
    }

    #[test]
    fn every_kind_of_string_is_read_and_none_can_add_a_part() {
        let named = |tag, name: &[u8]| subject(&certificate(tag, name)).unwrap();
        assert_eq!(named(0x0c, b" a,OU=b\0 "), r"CN=\ a\,OU\=b\00\ ");
        assert_eq!(named(0x14, b"Zo\xeb"), "CN=Zoë");
        assert_eq!(named(0x1e, b"\0Z\0o\0\xeb"), "CN=Zoë");
        assert_eq!(named(0x0c, b"Zo\xeb"), "CN=#0c035a6feb");
    }

    #[test]
    fn a_damaged_certificate_does_not_give_the_name_of_the_whole_one() {
        let whole = certificate(0x0c, b"alice");
        for at in 0..whole.len() {
            assert_eq!(subject(&whole[..at]), None);
        }
        for at in whole.len() - 12..whole.len() {
            let mut changed = whole.clone();
            changed[at] = 0xff;
            assert_ne!(subject(&changed).as_deref(), Some("CN=alice"));
        }
    }
}
