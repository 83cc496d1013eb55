//! What librdkafka does not offer for the record batches that it fetches: a bound on the memory that they
//! inflate to, their records in one piece, and their producers' ids. It has no setting or callback for these,
//! so [`hooks`] steps in.

#![cfg_attr(not(hooks), allow(dead_code))]

mod bundle;
mod held;
#[cfg(hooks)]
mod hooks;
mod inflate;
mod producers;
#[cfg(all(test, hooks))]
mod tests;

pub use self::bundle::{Bundle, Bundled, Malformed, expect_bundles, part, read_any_batch};
pub use self::inflate::MAX_BATCH_BYTES;
pub use self::producers::{forget_client, own_producer_id, producer_of};
use crate::value::Time;

/// The start of a record batch in Kafka's format 2.
#[derive(Clone, Copy)]
struct Header([u8; Header::SIZE]);

impl Header {
    const SIZE: usize = 61;
    /// The checksum covers all from here on.
    const ATTRIBUTES: usize = 21;

    #[inline]
    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[at + index])
    }

    /// Whether these bytes are the header of `size` bytes of records. The formats before Kafka 0.11 have none.
    fn precedes(&self, size: usize) -> bool {
        let length = u32::from_be_bytes(self.field(8)) as usize;
        self.0[16] == 2 && 12 + length == Header::SIZE + size
    }

    fn base_offset(&self) -> i64 {
        i64::from_be_bytes(self.field(0))
    }

    fn checksum(&self) -> u32 {
        u32::from_be_bytes(self.field(17))
    }

    fn attributes(&self) -> u16 {
        u16::from_be_bytes(self.field(Header::ATTRIBUTES))
    }

    fn is_compressed(&self) -> bool {
        self.attributes() & 0x07 != 0
    }

    fn is_transactional(&self) -> bool {
        self.attributes() & 0x10 != 0
    }

    fn is_control(&self) -> bool {
        self.attributes() & 0x20 != 0
    }

    /// Of a record with this delta. A broker that sets timestamps gives all records the batch's latest.
    #[inline]
    fn timestamp(&self, delta: i64) -> Time {
        Time(match self.attributes() & 0x08 {
            0 => i64::from_be_bytes(self.field(27)).wrapping_add(delta),
            _ => i64::from_be_bytes(self.field(35)),
        })
    }

    fn last_offset_delta(&self) -> u32 {
        u32::from_be_bytes(self.field(23))
    }

    fn producer_id(&self) -> i64 {
        i64::from_be_bytes(self.field(43))
    }

    fn records(&self) -> usize {
        u32::from_be_bytes(self.field(57)) as usize
    }
}
