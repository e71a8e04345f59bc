//! The CRC of a changing head before a fixed tail, at the cost of the head alone.

use crc32c::{crc32c, crc32c_combine};

/// A CRC is linear: `crc(head + tail) = shift(crc(head)) ^ crc(tail)`, where the shift depends only
/// on the length of the tail. This holds the shift as one table for each byte of its input.
pub struct FixedTail {
    shift: Box<[[u32; 256]; 4]>,
    crc: u32,
}

impl FixedTail {
    pub fn new(tail: &[u8]) -> Self {
        let mut shift = Box::new([[0; 256]; 4]);
        for (byte, table) in shift.iter_mut().enumerate() {
            for bit in 0..8 {
                let image = crc32c_combine(1 << (8 * byte + bit), 0, tail.len());
                for lower in 0..1 << bit {
                    table[1 << bit | lower] = image ^ table[lower];
                }
            }
        }
        Self { shift, crc: crc32c(tail) }
    }

    pub fn crc_after(&self, head: &[u8]) -> u32 {
        let parts = self.shift.iter().zip(crc32c(head).to_le_bytes());
        parts.fold(self.crc, |crc, (table, byte)| crc ^ table[usize::from(byte)])
    }
}
