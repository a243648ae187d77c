//! A checksummed record that fills one disk sector, so that a power cut cannot tear it.
//!
//! Magic (8 bytes), generation (8), payload length (4), the payload padded with zeros, then a CRC-64 of all
//! that (8). Integers are little-endian.

use crate::{
    error::{Result, ensure},
    storage::MAX_HEAD_LEN,
};

pub(super) const LEN: usize = 512;
const PAYLOAD_AT: usize = 20;
const CRC_AT: usize = LEN - 8;

pub(super) type Magic = [u8; 8];

fn crc(bytes: &[u8]) -> [u8; 8] {
    let mut digest = crc64fast::Digest::new();
    digest.write(bytes);
    digest.sum64().to_le_bytes()
}

pub(super) fn encode(magic: Magic, generation: u64, payload: &[u8]) -> Result<[u8; LEN]> {
    let len = payload.len();
    ensure!(
        len <= MAX_HEAD_LEN,
        LimitExceeded,
        "a head or lease of {len} bytes passes the limit of {MAX_HEAD_LEN}"
    );
    let mut sector = [0; LEN];
    sector[..8].copy_from_slice(&magic);
    sector[8..16].copy_from_slice(&generation.to_le_bytes());
    sector[16..PAYLOAD_AT].copy_from_slice(&(len as u32).to_le_bytes());
    sector[PAYLOAD_AT..][..len].copy_from_slice(payload);
    let crc = crc(&sector[..CRC_AT]);
    sector[CRC_AT..].copy_from_slice(&crc);
    Ok(sector)
}

/// The generation and payload of the record that `bytes` start with, if it is intact.
pub(super) fn decode(magic: Magic, bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (body, stored_crc) = bytes.get(..LEN)?.split_at(CRC_AT);
    let (generation, rest) = body.strip_prefix(&magic)?.split_first_chunk()?;
    let (len, rest) = rest.split_first_chunk()?;
    let payload = rest.get(..u32::from_le_bytes(*len) as usize)?;
    (crc(body) == stored_crc).then_some((u64::from_le_bytes(*generation), payload))
}
