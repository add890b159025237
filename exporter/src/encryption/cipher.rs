//! A key, and the cipher for everything but Parquet, which has its own.
//!
//! A sealed message is `nonce ciphertext tag`, by XChaCha20-Poly1305. Its nonce has 192 bits, all
//! drawn from the operating system for each message. So there is no counter that two processes, a
//! fork or a crash could repeat.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{AeadInOut, KeyInit};
use chacha20poly1305::{Tag, XChaCha20Poly1305, XNonce};
use mcp_trace_core::error::{Context, Result};
use ring::hmac;

use super::{KEY_BYTES, Purpose};

const NONCE_BYTES: usize = 24;
const TAG_BYTES: usize = 16;

/// One key of a store. It is cheap to clone.
#[derive(Clone)]
pub struct StoreKey(Arc<KeyMaterial>);

struct KeyMaterial {
    id: String,
    bytes: [u8; KEY_BYTES],
    cipher: XChaCha20Poly1305,
}

impl StoreKey {
    /// A new key, in base64.
    pub fn generate() -> Result<String> {
        Ok(Self::random()?.to_base64())
    }

    /// A new key.
    pub fn random() -> Result<Self> {
        let mut bytes = [0; KEY_BYTES];
        getrandom::fill(&mut bytes).context("cannot get random bytes")?;
        Self::new(bytes)
    }

    pub(super) fn new(bytes: [u8; KEY_BYTES]) -> Result<Self> {
        // Parquet uses the key as it is, so that DuckDB can. Every other use has a key of its own.
        let derive =
            |label: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &bytes), label.as_bytes());
        let id_bytes = &derive("mcp-trace key id");
        let id = id_bytes.as_ref()[..8]
            .iter()
            .map(|byte| format!("{byte:02x}"));
        let cipher = XChaCha20Poly1305::new_from_slice(derive("mcp-trace sealing key").as_ref());

        Ok(Self(Arc::new(KeyMaterial {
            id: id.collect(),
            bytes,
            cipher: cipher.context("cannot use the key")?,
        })))
    }

    /// Sixteen hex digits that name the key, and tell nothing of it.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The key itself, for DuckDB.
    pub fn to_base64(&self) -> String {
        BASE64_STANDARD.encode(self.0.bytes)
    }

    /// The key itself, for Parquet.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.0.bytes.to_vec()
    }

    /// Appends the parts to `out` as one sealed message. If that fails, `out` is left as it was.
    pub(crate) fn seal(&self, purpose: Purpose, parts: &[&[u8]], out: &mut Vec<u8>) -> Result<()> {
        let mut nonce = [0; NONCE_BYTES];
        getrandom::fill(&mut nonce).context("cannot get random bytes")?;

        let start = out.len();
        out.extend_from_slice(&nonce);
        for part in parts {
            out.extend_from_slice(part);
        }
        let message = &mut out[start + NONCE_BYTES..];
        let cipher = &self.0.cipher;
        match cipher.encrypt_inout_detached(&XNonce::from(nonce), &[purpose as u8], message.into())
        {
            Ok(tag) => {
                out.extend_from_slice(&tag);
                Ok(())
            }
            Err(error) => {
                out.truncate(start);
                Err(error).context("cannot encrypt")
            }
        }
    }

    /// `None` if the message was changed, or sealed with another key or for another purpose.
    pub(crate) fn open(&self, purpose: Purpose, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, rest) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        let (ciphertext, tag) = rest.split_last_chunk::<TAG_BYTES>()?;

        let mut message = ciphertext.to_vec();
        let opened = self.0.cipher.decrypt_inout_detached(
            &XNonce::from(*nonce),
            &[purpose as u8],
            message.as_mut_slice().into(),
            &Tag::from(*tag),
        );
        opened.ok()?;
        Some(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealed(key: &StoreKey) -> Vec<u8> {
        let mut out = Vec::new();
        key.seal(Purpose::Index, &[b"in the ", b"clear"], &mut out)
            .unwrap();
        out
    }

    #[test]
    fn a_message_opens_only_unchanged_with_its_key_and_purpose() {
        let key = StoreKey::new([1; KEY_BYTES]).unwrap();
        let other = StoreKey::new([2; KEY_BYTES]).unwrap();
        let message = sealed(&key);

        assert_eq!(key.open(Purpose::Index, &message).unwrap(), b"in the clear");
        assert_eq!(key.open(Purpose::JournalEntry, &message), None);
        assert_eq!(other.open(Purpose::Index, &message), None);
        for at in 0..message.len() {
            let mut changed = message.clone();
            changed[at] ^= 1;
            assert_eq!(key.open(Purpose::Index, &changed), None, "byte {at}");
        }
    }

    #[test]
    fn two_holders_of_a_key_agree_on_its_id_and_on_no_nonce() {
        let first = StoreKey::new([1; KEY_BYTES]).unwrap();
        let second = StoreKey::new([1; KEY_BYTES]).unwrap();

        assert_eq!(first.id(), second.id());
        assert_ne!(
            sealed(&first)[..NONCE_BYTES],
            sealed(&second)[..NONCE_BYTES]
        );
    }
}
