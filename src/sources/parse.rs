//! Parsers for the kernel's text formats. Those on the hot path allocate nothing.

use crate::facts::{Fact, Fault};

/// The digits at the start of `text`, and what follows them.
#[inline]
fn leading_number(text: &[u8]) -> Fact<(u64, &[u8])> {
    let (mut value, mut rest) = text
        .split_first_chunk()
        .and_then(|(head, tail)| Some((eight_digits(*head)?, tail)))
        .unwrap_or((0, text));
    while let [digit @ b'0'..=b'9', tail @ ..] = rest {
        // Cheaper than two checked operations; no size comes near the bound.
        if value >= u64::MAX / 10 {
            return last_digit(value, *digit, tail);
        }
        value = value * 10 + u64::from(digit - b'0');
        rest = tail;
    }
    if rest.len() == text.len() { Err(Fault::Malformed) } else { Ok((value, rest)) }
}

/// Byte counts are long, and a branch for each digit shows beside the system call. So this takes eight as one word.
#[inline]
fn eight_digits(text: [u8; 8]) -> Option<u64> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let digits = u64::from_le_bytes(text) ^ (EACH_BYTE * u64::from(b'0'));
    // A byte above 9 has a high bit, or gets one when 6 is added.
    if (digits | digits.wrapping_add(EACH_BYTE * 6)) & (EACH_BYTE * 0xf0) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours & 0xffff) * 10_000 + (fours >> 32))
}

#[cold]
fn last_digit(value: u64, digit: u8, rest: &[u8]) -> Fact<(u64, &[u8])> {
    let value = value.checked_mul(10).and_then(|value| value.checked_add(u64::from(digit - b'0')));
    value
        .filter(|_| !rest.first().is_some_and(u8::is_ascii_digit))
        .map(|value| (value, rest))
        .ok_or(Fault::Malformed)
}

/// A file that holds one decimal number. Copies of sysfs may be padded with NUL.
#[inline]
pub(crate) fn number(text: &[u8]) -> Fact<u64> {
    let (value, rest) = leading_number(text.trim_ascii_start())?;
    if rest.iter().all(|&byte| byte == 0 || byte.is_ascii_whitespace()) {
        Ok(value)
    } else {
        Err(Fault::Malformed)
    }
}

/// A number such as `0x1586`.
pub(crate) fn hexadecimal(text: &str) -> Option<u64> {
    let text = text.trim();
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

/// The rest of the first line that starts with `key`.
pub(crate) fn line_after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim)
}

/// Where `key` occurs. Testing its first byte apart saves most of the comparisons.
fn positions<'a>(text: &'a [u8], key: &'a str) -> impl Iterator<Item = usize> {
    let first = key.bytes().next();
    let candidates = text.iter().enumerate().filter(move |&(_, &byte)| Some(byte) == first).map(|(at, _)| at);
    candidates.filter(|&at| text.get(at..).is_some_and(|rest| rest.starts_with(key.as_bytes())))
}

/// The values of `keys` in a file of `key value` lines, in one pass.
pub(crate) fn properties<const N: usize>(text: &str, keys: [&str; N]) -> [Fact<u64>; N] {
    let mut values = [Err(Fault::Missing); N];
    for line in text.as_bytes().split(|&byte| byte == b'\n') {
        let Some(space) = line.iter().position(|&byte| byte == b' ') else { continue };
        let (name, text) = line.split_at(space);
        for (key, value) in keys.iter().zip(&mut values) {
            if key.as_bytes() == name && *value == Err(Fault::Missing) {
                *value = number(text);
            }
        }
    }
    values
}

/// One `Key:   123 kB` line of a meminfo file. Its lines have fixed widths, so a poll looks first
/// where the key stood when the file was opened.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MeminfoField {
    key: &'static str,
    offset: Option<usize>,
}

impl MeminfoField {
    /// `key` includes its colon.
    pub fn locate(text: &[u8], key: &'static str) -> Self {
        let offset =
            positions(text, key).find(|&at| at == 0 || text.get(at - 1).is_some_and(u8::is_ascii_whitespace));
        Self { key, offset }
    }

    /// `None` if the file did not have this line when it was opened.
    pub fn if_present(self) -> Option<Self> {
        self.offset.map(|_| self)
    }

    #[inline]
    pub fn read(self, text: &[u8]) -> Fact<u64> {
        let after_key = |field: Self| text.get(field.offset?..)?.strip_prefix(self.key.as_bytes());
        let line =
            after_key(self).or_else(|| after_key(Self::locate(text, self.key))).ok_or(Fault::Malformed)?;
        let (kib, unit) = leading_number(line.trim_ascii_start())?;
        kib.checked_mul(1024).filter(|_| unit.starts_with(b" kB")).ok_or(Fault::Malformed)
    }
}

pub(crate) fn meminfo(text: &str, key: &'static str) -> Fact<u64> {
    MeminfoField::locate(text.as_bytes(), key).read(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_strict() {
        assert_eq!(number(b"42\n\0\0"), Ok(42));
        assert_eq!(number(b"18446744073709551615\n"), Ok(u64::MAX));
        for bad in [
            &b""[..],
            b"\n",
            b"-1",
            b"+1",
            b"1 2",
            b"0x10",
            b"18446744073709551616",
            b"184467440737095516100",
            b"4\xff",
        ] {
            assert_eq!(number(bad), Err(Fault::Malformed), "{bad:?}");
        }
    }

    #[test]
    fn any_byte_at_any_place_is_read_as_the_standard_library_reads_it() {
        for digits in [&b"1234567890123"[..], b"9999999999999", b"0000000000000", b"99999999", b"7654321"] {
            for (place, byte) in (0..digits.len()).flat_map(|place| (0..=255).map(move |byte| (place, byte)))
            {
                let mut text = digits.to_vec();
                text[place] = byte;
                let (head, rest) = text.split_at(if byte.is_ascii_digit() { text.len() } else { place });
                let expected = str::from_utf8(head).unwrap().parse().ok().map(|value| (value, rest));
                assert_eq!(leading_number(&text).ok(), expected, "{text:?}");
            }
        }
    }

    #[test]
    fn a_property_is_matched_by_its_whole_key() {
        assert_eq!(
            properties(
                "simd_count_max 1\nsimd_count 24\nvendor_id x\n",
                ["simd_count", "domain", "vendor_id"]
            ),
            [Ok(24), Err(Fault::Missing), Err(Fault::Malformed)]
        );
    }

    #[test]
    fn a_meminfo_line_is_found_again_when_it_moves() {
        let field = MeminfoField::locate(b"MemFree: 1 kB\nMemAvailable: 2 kB\n", "MemAvailable:");
        assert_eq!(field.read(b"MemFree: 1000 kB\nMemAvailable: 3 kB\n"), Ok(3072));
        assert_eq!(field.read(b"MemFree: 1 kB\nMemAvailable: 3"), Err(Fault::Malformed));
        assert_eq!(
            meminfo("Node 0 Inactive(file): 1 kB\nNode 0 active(file): 2 kB\n", "active(file):"),
            Ok(2048)
        );
    }
}
